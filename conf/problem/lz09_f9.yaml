name: lz09_f9
