name: zdt3_rotated
