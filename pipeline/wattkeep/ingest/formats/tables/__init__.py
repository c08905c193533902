"""Tables as people save them: the parts that every reader of rows and columns shares."""
