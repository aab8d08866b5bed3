name: moead_ego
