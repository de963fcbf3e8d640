"""From a checked config to working objects. Only this package picks a backend."""
