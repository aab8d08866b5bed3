name: m3_1
