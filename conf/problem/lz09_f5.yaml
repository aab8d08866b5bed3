name: lz09_f5
