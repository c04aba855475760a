"""Masks and boxes that mark where a model should look."""
