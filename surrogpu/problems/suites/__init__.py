"""The built-in problems, with their true fronts."""
