"""Models that redraw an image with one attribute changed."""
