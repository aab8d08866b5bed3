name: dtlz4
