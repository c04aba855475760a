"""Runs Snakemake for the command, and tells the user only what matters of it."""
