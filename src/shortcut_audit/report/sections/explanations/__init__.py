"""What would have to change in an image, and whether independent networks see it too."""
