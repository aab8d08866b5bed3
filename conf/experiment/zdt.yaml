# @package _global_
title: Four algorithms on the ZDT problems, 500 evaluations
problems: [zdt1, zdt2, zdt3, zdt4, zdt6]
algorithms: [nsga2, svr_nsga2, tr_nsga2, auto]
runs: 11
