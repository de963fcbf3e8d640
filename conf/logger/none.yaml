# No metrics. monitor.csv and run.json are still written.
