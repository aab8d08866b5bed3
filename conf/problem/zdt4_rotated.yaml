name: zdt4_rotated
