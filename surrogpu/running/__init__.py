"""Running an optimisation: the ask and tell loop, and saving as it goes."""
