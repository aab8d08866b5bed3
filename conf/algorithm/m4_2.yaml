name: m4_2
