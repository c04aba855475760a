"""The settings of a dataset, of its shifts and of its causal graph."""
