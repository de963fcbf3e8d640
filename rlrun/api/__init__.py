"""The Python interface: a thin layer over the same config and assembly as the command line."""
