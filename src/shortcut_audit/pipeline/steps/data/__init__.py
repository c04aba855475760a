"""From metadata and image files to samples and one array."""
