name: dtlz5
