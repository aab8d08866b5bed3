name: m2_2
