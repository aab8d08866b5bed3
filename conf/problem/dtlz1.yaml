name: dtlz1
