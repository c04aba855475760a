"""Frees a model from a shortcut, and shows on other patients what that gained and cost."""
