name: m5
