# docs/clusters.md says how to name a partition and an account.
executor: slurm
jobs: 100
cores: 16  # The most that one job, or one group of jobs, asks for.
local-cores: 2
retries: 2  # Each doubles the memory and the time, and training goes on where it stopped.
latency-wait: 60
keep-going: true
rerun-incomplete: true
slurm-init-seconds-before-status-checks: 10
