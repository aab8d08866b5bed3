name: c2dtlz2
