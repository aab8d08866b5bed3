name: zdt1_shifted
