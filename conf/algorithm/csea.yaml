name: csea
