name: parego
