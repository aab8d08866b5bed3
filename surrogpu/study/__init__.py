"""A job's plan, and the one owner of what has become of it."""
