name: lz09_f8
