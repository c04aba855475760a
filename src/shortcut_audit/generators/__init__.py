"""Models that generate counterfactuals: images with one attribute changed."""
