"""From bytes to samples: text, times, tables and the syntaxes of collectors."""
