# The cores or GPUs of this machine. Each job gets a GPU, if there are any, and its share of the threads.
defaults:
  - joblib
batch_size: 1
