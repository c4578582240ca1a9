"""For devices that give their power and their UUID in one reply, so that a read costs one request."""

from abc import abstractmethod

from fencing_drivers.contract import Attempt, Driver, DriverError, Power


class Described(Driver):
    _identified: tuple[Attempt, str | None] | None = None
    _unused: Power | None = None

    @abstractmethod
    def describe(self, attempt: Attempt) -> tuple[Power, str | None]:
        """Ask the device for its power and its system UUID."""

    def uuid(self, attempt: Attempt) -> str | None:
        self._identified = None
        self._unused, uuid = self.describe(attempt)
        self._identified = (attempt, uuid)
        return uuid

    def power(self, attempt: Attempt) -> Power:
        power, self._unused = self._unused, None
        if self._identified is None or self._identified[0] is not attempt:
            return self.describe(attempt)[0]
        if power is None:
            power, uuid = self.describe(attempt)
            if uuid != self._identified[1]:
                raise DriverError("the device's system UUID changed between two readings")
        return power
