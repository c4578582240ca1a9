"""The accounts of one BMC, which every protocol shares, and how failed logins lock them."""

import hmac
import time
from dataclasses import dataclass
from enum import IntEnum

from fencing_simulator.bmc.faults import Faults

MAX_IPMI_NAME, MAX_IPMI_PASSWORD = 16, 20
IDS = range(2, 17)  # IPMI reserves user 1 for the user with no name


def login_problem(username: str, password: str, ipmi: bool) -> str | None:
    """Why no account can have this login, if none can."""
    if not username or ":" in username or not (username + password).isprintable():
        return "a login is printable text, and its user name is not empty and has no colon"
    if ipmi and (len(username.encode()) > MAX_IPMI_NAME or len(password.encode()) > MAX_IPMI_PASSWORD):
        return f"IPMI allows {MAX_IPMI_NAME} bytes in a user name and {MAX_IPMI_PASSWORD} in a password"
    return None


class Role(IntEnum):
    """Redfish's standard roles. Each value is the IPMI privilege level that goes with the role."""

    ReadOnly = 2
    Operator = 3
    Administrator = 4


@dataclass(slots=True, eq=False)
class Account:
    id: int
    username: str
    password: str
    role: Role
    enabled: bool = True
    failures: int = 0  # failed logins in a row
    failed_at: float = 0.0

    def locked(self, faults: Faults) -> bool:
        if not faults.lock_after or self.failures < faults.lock_after:
            return False
        return not faults.lock_for or time.monotonic() < self.failed_at + faults.lock_for


class Accounts:
    """A login counts as failed from its start until it succeeds.

    IPMI needs this, because its client sees first that the password is wrong, and may then just stop sending.
    """

    def __init__(self, username: str, password: str) -> None:
        self.first = Account(IDS[0], username, password, Role.Administrator)
        self.by_id = {self.first.id: self.first}
        self.failed_logins = 0

    def start_login(self, username: bytes, faults: Faults) -> Account | None:
        """The account whose password is to be checked, or None if no password would be accepted."""
        self.failed_logins += 1
        account = next((each for each in self.by_id.values() if each.username.encode() == username), None)
        if account is None or not account.enabled or faults.refuse_login or account.locked(faults):
            return None
        lock_has_ended = account.failures >= faults.lock_after
        account.failures = 1 if lock_has_ended else account.failures + 1
        account.failed_at = time.monotonic()
        return account

    def finish_login(self, account: Account) -> None:
        """The password was right."""
        self.failed_logins -= 1
        account.failures = 0

    def check(self, username: bytes, password: bytes, faults: Faults) -> Account | None:
        """A whole login, for the protocols that send the password itself."""
        account = self.start_login(username, faults)
        if account is None or not hmac.compare_digest(password, account.password.encode()):
            return None
        self.finish_login(account)
        return account

    def unlock_all(self) -> None:
        for account in self.by_id.values():
            account.failures = 0
