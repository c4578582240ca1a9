"""Kinds of error that only the built-in drivers raise. They tell `_call.py` more about what may be tried again."""

from fencing_drivers.contract import DriverError, Unreachable


class SessionExpired(Unreachable):
    """The device rejected the request unread, so a command may be repeated as soon as there is a new login."""


class LoginInDoubt(DriverError):
    """The device keeps failing, and a wrong password would look the same. The call ends, so that no account locks."""


class UnreachableOrRefused(LoginInDoubt, Unreachable):
    """The same, where the failure was to connect or log in."""


class MayResume(DriverError):
    """The machine is not running here, but its old processes could run again. An Off would not change that."""
