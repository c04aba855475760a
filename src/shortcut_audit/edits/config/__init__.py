"""The settings of markers and perturbations."""
