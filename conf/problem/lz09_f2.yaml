name: lz09_f2
