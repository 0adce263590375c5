"""The root of every error that this distribution raises on purpose."""


class Error(Exception):
    """A refusal whose message names the cause and the cure."""


class InputError(Error, ValueError):
    """An argument has the wrong type, shape or value."""
