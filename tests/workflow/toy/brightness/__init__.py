"""The smallest audit there can be: whether the images are bright enough."""
