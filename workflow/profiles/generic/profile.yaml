# For any scheduler whose command takes a script. This one is PBS's: see docs/clusters.md.
executor: cluster-generic
cluster-generic-submit-cmd: >-
  qsub -V -j oe -o .snakemake/log/
  -l select=1:ncpus={threads}:mem={resources.mem_mb}mb:ngpus={resources.gpu}
  -l walltime=$(({resources.runtime} * 60))
cluster-generic-cancel-cmd: qdel
jobs: 100
cores: 16  # The most that one job, or one group of jobs, asks for.
local-cores: 2
retries: 2
latency-wait: 60
keep-going: true
rerun-incomplete: true
