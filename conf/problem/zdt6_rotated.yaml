name: zdt6_rotated
