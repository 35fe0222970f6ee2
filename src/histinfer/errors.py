"""The errors that users meet. The command prints their message and never a traceback."""


class HistinferError(Exception):
    """A result could not be computed. The command exits with status 1."""


class InputError(HistinferError, ValueError):
    """The input or an option cannot be used. The command exits with status 2."""
