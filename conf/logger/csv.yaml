csv:
  _target_: rlrun.loggers.csv.CsvLogger
