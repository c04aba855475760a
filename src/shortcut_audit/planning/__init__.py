"""What the Snakefile needs to turn a study into jobs."""
