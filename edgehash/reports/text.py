"""Showing text that came from a user."""


def printable(value: object, keep: str = "") -> str:
    """Users' text, with the characters that would steer a terminal or break a line escaped."""
    text = str(value)
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in text)
    )
