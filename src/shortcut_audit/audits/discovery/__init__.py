"""Finds the factors that a model's score follows, and that no column names."""
