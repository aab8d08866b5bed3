name: rvea
