name: zdt1_rotated
