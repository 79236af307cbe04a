"""From a model and its items, or from codes that already exist, to a bundle."""
