"""Compares two models on the same images, and fails the new one where it is worse."""
