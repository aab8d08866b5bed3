name: bnh
