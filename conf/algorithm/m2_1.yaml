name: m2_1
