name: lz09_f6
