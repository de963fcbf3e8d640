"""The instructions. Each is compiled once, and serves every algorithm and every shape."""
