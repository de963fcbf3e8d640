"""Where metrics go. Each logger is imported only if the config names it."""
