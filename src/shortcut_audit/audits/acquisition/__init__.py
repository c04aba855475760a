"""Asks how much of a model's AUC is left among images that were taken alike."""
