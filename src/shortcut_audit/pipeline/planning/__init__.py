"""What the Snakefile needs to know: the study, each job's command, and when a job is stale."""
