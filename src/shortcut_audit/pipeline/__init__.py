"""All that exists for Snakemake: planning jobs, running them, and the shared steps."""
