name: zdt6_shifted
