name: zdt3_shifted
