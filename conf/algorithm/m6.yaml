name: m6
