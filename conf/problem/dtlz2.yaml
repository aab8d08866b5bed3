name: dtlz2
