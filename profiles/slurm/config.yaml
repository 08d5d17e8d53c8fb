# snakemake --profile profiles/slurm      (or: aerofit run --profile profiles/slurm)
executor: slurm
jobs: 50
retries: 2  # each with more memory and time
latency-wait: 60

# Your site's settings. Without them Slurm's own defaults apply.
default-resources:
  - tmpdir=system_tmpdir
  # - slurm_account=my_account
  # - slurm_partition=my_partition
