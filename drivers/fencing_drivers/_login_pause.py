"""Keeps a wrong password from locking the account: after a refused login, the device is left alone for a while."""

import time

from fencing_drivers.contract import Outcome

FIRST_PAUSE = 5.0
_GROWTH = 3
_LONGEST = 300.0
# The device may only have been down, and a fence should not wait minutes to find that it is back.
_LONGEST_IN_DOUBT = 45.0


class LoginPause:
    def __init__(self) -> None:
        self._refusal = Outcome()
        self._seconds = 0.0
        self._until = 0.0

    def refusal(self) -> Outcome | None:
        """What to report in place of a call, while the pause lasts."""
        return self._refusal if time.monotonic() < self._until else None

    def start(self, outcome: Outcome, certain: bool) -> None:
        if self.refusal():
            return  # calls that ran side by side count as one
        self._refusal = Outcome(error=outcome.error, cause=outcome.cause)
        self._seconds = min(max(FIRST_PAUSE, self._seconds * _GROWTH), _LONGEST if certain else _LONGEST_IN_DOUBT)
        self._until = time.monotonic() + self._seconds

    def reset(self) -> None:
        self._seconds = self._until = 0.0
