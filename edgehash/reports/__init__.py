"""The results of `evaluate`, `plan` and `simulate`, for a terminal, as JSON and as an HTML page."""
