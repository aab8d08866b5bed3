name: dtlz7
