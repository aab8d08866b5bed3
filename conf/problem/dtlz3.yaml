name: dtlz3
