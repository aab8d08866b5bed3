# A Slurm array with a task per job. One that is pre-empted or runs out of time is requeued, and resumes.
defaults:
  - submitit_slurm
timeout_min: 240
max_num_timeout: 50
cpus_per_task: 1
mem_gb: 4
