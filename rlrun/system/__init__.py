"""All that depends on the operating system: processes, signals, limits, locks, paths and files."""
