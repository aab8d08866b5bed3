name: qlognehvi
