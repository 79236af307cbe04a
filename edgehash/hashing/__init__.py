"""Learning binary codes: the estimators, and the objectives behind them."""
