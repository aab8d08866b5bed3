name: moead
