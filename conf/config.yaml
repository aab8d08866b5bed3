# null leaves an option at the library's default.
defaults:
  - _self_
  - problem: null
  - algorithm: null
  - override hydra/sweeper: surrogpu_jobs
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# For a comparison: names, or mappings of a name, an optional label and settings.
problems: []
algorithms: []

budget: null
runs: null
seed: null
first_run: null
batch_size: null
device: null
compile: null
memory: null
cores: null
directory: out/${now:%Y-%m-%d-%H%M%S}
title: null
scoring: general
processes: null

# Settings to fold into the runs, as in sweep.crossover_eta=[2,20], and splitting runs over jobs.
sweep: {}
samples: null
shards: null
shard: null
# What `merge` reads, if not the directory.
sources: null

# For a problem file of your own.
action: run
workers: null
asynchronous: null
retries: null
lost_retries: null
failure_streak: null
retry_failed: null
time_limit: null
timeout: null
start: null
warm_start: null
same_function: null
count: null
file: null
correct: null

hydra:
  job:
    name: surrogpu
    chdir: false
  # Nothing is written until the input has been checked.
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${directory}
    subdir: .
  help:
    template: |
      surrogpu: surrogate-assisted multi-objective optimisation

        surrogpu problem=beam.yaml budget=200 workers=4 directory=out/beam
        surrogpu ask problem=lab.yaml budget=40 count=4 directory=out/lab
        surrogpu tell file=out/lab/ask-001.csv directory=out/lab
        surrogpu report directory=out/lab
        surrogpu merge directory=out/sweep
        surrogpu +experiment=zdt
        surrogpu problem=osy algorithm=tr_nsga2 budget=500 runs=11 directory=out/osy
        surrogpu problem=dtlz2 problem.variables=12 algorithm=svr_nsga2 algorithm.generations=3

      $APP_CONFIG_GROUPS
      Options (null is the default: budget=500 for built-in problems, runs=1, seed=0, device=auto, compile=auto):

      $CONFIG
      The same command with the same directory resumes. --hydra-help lists Hydra's own flags.
