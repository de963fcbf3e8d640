"""All that depends on the operating system: signals, forks, limits, locks and safe writes."""
