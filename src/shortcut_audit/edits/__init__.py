"""Edits turn a batch of images into other versions of the same samples."""
