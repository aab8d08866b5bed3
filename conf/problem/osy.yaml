name: osy
