"""The report on a model or a backtest: one HTML page that needs nothing else."""
