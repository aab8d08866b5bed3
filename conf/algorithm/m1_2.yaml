name: m1_2
