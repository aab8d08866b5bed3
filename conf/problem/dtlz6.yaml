name: dtlz6
