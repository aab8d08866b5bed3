name: m1_1
