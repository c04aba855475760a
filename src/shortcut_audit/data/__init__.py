"""From metadata and image files to samples, splits and the image array."""
