"""One Gaussian process: its parts, its likelihood, its fit and its posterior."""
