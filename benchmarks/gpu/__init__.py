"""The visit to a CUDA device: `scripts/gpu`."""
