"""The errors that a user reads. Each is one line: what failed, on what, and what to do."""


class FencingError(Exception):
    """A failure that the command line prints without a traceback, with exit status 1."""


class UsageError(FencingError):
    """Wrong usage, with exit status 2."""
