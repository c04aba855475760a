"""Classifiers: architectures, checkpoints, the training loop and the prediction path."""
