json:
  _target_: rlrun.loggers.json.JsonLogger
