name: krvea
