"""The errors that users are meant to read."""


class InputError(ValueError):
    """A file, array or option is wrong. The message names the cause, and nothing was changed."""


class BudgetError(Exception):
    """The work would break a device's memory, storage or latency budget."""
