name: m4_1
