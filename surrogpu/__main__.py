"""`python -m surrogpu`."""

from surrogpu.cli.main import main

main()
