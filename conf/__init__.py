"""The Hydra configs, installed as the package `surrogpu.conf`."""
