name: zdt6
