"""The errors and warnings that the library raises on purpose.

Every message names the cause and the remedy, because the command line prints it with no traceback.
"""

__all__ = ["DivergenceError", "Error", "InputError", "InputWarning", "StorageError"]


class Error(Exception):
    """The base of all errors below. The command line exits with status 1."""


class InputError(Error, ValueError):
    """A log, a policy or an option cannot be used as given. The command line exits with status 2."""


class StorageError(Error):
    """A checkpoint, a snapshot or a run folder could not be read or written."""


class DivergenceError(Error, ArithmeticError):
    """Training produced NaN or infinity. The last good checkpoint is left as it was."""


class InputWarning(UserWarning):
    """The input was usable, but may not mean what its author intended."""
