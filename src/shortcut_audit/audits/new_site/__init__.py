"""What a model will do at a site that has images, but no labels yet."""
