console:
  _target_: rlrun.loggers.console.ConsoleLogger
