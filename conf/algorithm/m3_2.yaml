name: m3_2
