"""What collectors send: their syntaxes, and what their names mean."""
