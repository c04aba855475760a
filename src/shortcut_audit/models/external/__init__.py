"""A user's own model, in any form, as a classifier like those that the pipeline trains."""
