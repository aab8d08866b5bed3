name: lz09_f1
