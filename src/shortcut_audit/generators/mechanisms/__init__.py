"""The image mechanisms, with a module for each kind of generator."""
