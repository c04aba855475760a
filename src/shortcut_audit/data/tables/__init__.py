"""Users' table files, however they were saved, as frames of text."""
