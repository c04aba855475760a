"""The study's schema, one module a stage, so that a job depends on its own part alone."""
