"""Looks at a folder, and drafts a study for it."""
