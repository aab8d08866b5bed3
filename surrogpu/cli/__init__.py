"""The command line: configs in, calls to the library out."""
