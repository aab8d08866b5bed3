name: zdt2_shifted
