"""What is checked of a study before any job starts."""
