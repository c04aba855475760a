"""From image files to one uint8 array."""
