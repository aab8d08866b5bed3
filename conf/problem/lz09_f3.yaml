name: lz09_f3
