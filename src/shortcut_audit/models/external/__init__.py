"""Wraps an external model, in any form, as a classifier like the ones that the pipeline trains."""
