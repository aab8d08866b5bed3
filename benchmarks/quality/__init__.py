"""How good a front each optimiser finds with few evaluations."""
