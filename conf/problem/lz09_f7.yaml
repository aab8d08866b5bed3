name: lz09_f7
