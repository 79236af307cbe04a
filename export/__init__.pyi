# Only mypy reads this. An __init__.py here would hide a user's own export/ folder, if that had none.
