"""Lists and compares runs. It reads their files as data, and imports nothing that they name."""
