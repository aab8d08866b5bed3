name: lz09_f4
