name: tnk
