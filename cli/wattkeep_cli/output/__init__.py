"""What commands print: text for the terminal, JSON and logs."""
