"""Is this image classifier right for the right reasons? The public names are in `api`."""
