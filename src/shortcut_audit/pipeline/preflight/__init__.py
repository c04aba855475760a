"""Checks a study before any job starts."""
