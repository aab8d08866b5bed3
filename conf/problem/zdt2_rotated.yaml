name: zdt2_rotated
