"""All that differs between a CPU and CUDA: devices, threads, compilation, graphs, trees of tensors."""
