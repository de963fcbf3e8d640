defaults: [console, csv]
mlflow:
  _target_: rlrun.loggers.mlflow.MlflowLogger
