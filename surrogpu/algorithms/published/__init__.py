"""Published algorithms that fit none of the mechanisms, each a class over the same parts."""
