name: zdt4_shifted
