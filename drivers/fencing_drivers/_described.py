"""A base class for drivers that get the power and the UUID in one round trip, so that a read costs only one."""

from abc import abstractmethod

from fencing_drivers.contract import Attempt, Driver, DriverError, Power


class Described(Driver):
    _identified = False
    _uuid: str | None = None
    _unreported: tuple[Attempt, Power] | None = None

    @abstractmethod
    def describe(self, attempt: Attempt) -> tuple[Power, str | None]:
        """Ask the device for its power and its system UUID."""

    def uuid(self, attempt: Attempt) -> str | None:
        self._unreported = None
        power, self._uuid = self.describe(attempt)
        self._identified, self._unreported = True, (attempt, power)
        return self._uuid

    def power(self, attempt: Attempt) -> Power:
        unreported, self._unreported = self._unreported, None
        if unreported and unreported[0] is attempt:
            return unreported[1]
        power, uuid = self.describe(attempt)
        if self._identified and uuid != self._uuid:
            raise DriverError("the device's system UUID changed between two readings")
        return power
