"""What the commands find, drawn for a terminal."""
