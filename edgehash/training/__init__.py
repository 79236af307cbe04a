"""From vectors to a model: `train`, the model's file, and scikit-learn's estimators and pipelines."""
