"""Every test image with its scores: as a table, and as a page to browse."""
