defaults: [console, csv]
wandb:
  _target_: rlrun.loggers.wandb.WandbLogger
