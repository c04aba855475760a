"""Steps that turn metadata and image files into samples and one array."""
