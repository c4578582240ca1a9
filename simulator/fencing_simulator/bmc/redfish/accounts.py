"""The AccountService. An account that is made or changed here logs in over IPMI and SSH too."""

from typing import Literal

from msgspec import UNSET, UnsetType

from fencing_simulator.bmc import accounts
from fencing_simulator.bmc.accounts import Account, Role
from fencing_simulator.bmc.redfish.documents import ACCOUNT_SERVICE, Document, collection, link, resource
from fencing_simulator.bmc.redfish.handlers import DONE, Call, Changes, Refusal, Reply, Routes, not_found

_ACCOUNTS, _ROLES = f"{ACCOUNT_SERVICE}/Accounts", f"{ACCOUNT_SERVICE}/Roles"
_RoleId = Literal["Administrator", "Operator", "ReadOnly"]
_LEAST_ROLE_WITH = {
    "Login": Role.ReadOnly,
    "ConfigureSelf": Role.ReadOnly,
    "ConfigureComponents": Role.Operator,
    "ConfigureManager": Role.Administrator,
    "ConfigureUsers": Role.Administrator,
}


class _NewAccount(Changes):
    UserName: str
    Password: str
    RoleId: _RoleId
    Enabled: bool = True
    Locked: bool = False


class _AccountChanges(Changes):
    UserName: str | UnsetType = UNSET
    Password: str | UnsetType = UNSET
    RoleId: _RoleId | UnsetType = UNSET
    Enabled: bool | UnsetType = UNSET
    Locked: bool | UnsetType = UNSET


def _service(call: Call) -> Document:
    return resource(
        ACCOUNT_SERVICE,
        "AccountService",
        "Accounts",
        ServiceEnabled=True,
        MaxPasswordLength=accounts.MAX_IPMI_PASSWORD,
        AccountLockoutThreshold=call.device.faults.lock_after,
        AccountLockoutDuration=round(call.device.faults.lock_for),
        Accounts=link(_ACCOUNTS),
        Roles=link(_ROLES),
    )


def _role(call: Call) -> Document:
    if call.member not in Role.__members__:
        raise not_found()
    privileges = [name for name, least in _LEAST_ROLE_WITH.items() if Role[call.member] >= least]
    return resource(
        call.path, "Role", call.member, RoleId=call.member, IsPredefined=True, AssignedPrivileges=privileges
    )


def _accounts(call: Call) -> Document:
    return collection(_ACCOUNTS, "ManagerAccount", [f"{_ACCOUNTS}/{id}" for id in sorted(call.device.accounts.by_id)])


def _named(call: Call) -> Account:
    """The account at the request's path. Only an administrator may touch another's."""
    account = next((each for each in call.device.accounts.by_id.values() if str(each.id) == call.member), None)
    if account is None:
        raise not_found()
    if account is not call.account:
        call.require(Role.Administrator)
    return account


def _document(call: Call, account: Account) -> Document:
    return resource(
        f"{_ACCOUNTS}/{account.id}",
        "ManagerAccount",
        "Account",
        UserName=account.username,
        Password=None,
        RoleId=account.role.name,
        Enabled=account.enabled,
        Locked=account.locked(call.device.faults),
        Links={"Role": link(f"{_ROLES}/{account.role.name}")},
    )


def _create(call: Call) -> Reply:
    call.require(Role.Administrator)
    new, known = call.body(_NewAccount), call.device.accounts.by_id
    _check_login(call, None, new.UserName, new.Password)
    id = next((id for id in accounts.IDS if id not in known), None)
    if id is None:
        raise Refusal(400, "CreateLimitReachedForResource", f"A BMC has room for {len(accounts.IDS)} accounts.")
    known[id] = Account(id, new.UserName, new.Password, Role[new.RoleId], new.Enabled)
    return Reply(201, _document(call, known[id]), {"Location": f"{_ACCOUNTS}/{id}"})


def _change(call: Call) -> Document:
    account, changes = _named(call), call.body(_AccountChanges)
    if changes != _AccountChanges(Password=changes.Password):
        call.require(Role.Administrator)
    if changes.Locked is True:
        raise Refusal(400, "PropertyValueNotInList", "Locked can only be set to false.")
    if changes.UserName is not UNSET or changes.Password is not UNSET:
        username = account.username if changes.UserName is UNSET else changes.UserName
        password = account.password if changes.Password is UNSET else changes.Password
        _check_login(call, account, username, password)
        account.username, account.password = username, password
    if changes.RoleId is not UNSET:
        account.role = Role[changes.RoleId]
    if changes.Enabled is not UNSET:
        account.enabled = changes.Enabled
    if changes.Locked is False:
        account.failures = 0
    return _document(call, account)


def _check_login(call: Call, account: Account | None, username: str, password: str) -> None:
    if problem := accounts.login_problem(username, password, ipmi=True):
        raise Refusal(400, "PropertyValueFormatError", f"That login cannot be used: {problem}.")
    if any(other.username == username for other in call.device.accounts.by_id.values() if other is not account):
        raise Refusal(409, "ResourceAlreadyExists", "Another account has that UserName.")


def _delete(call: Call) -> Reply:
    call.require(Role.Administrator)
    account = _named(call)
    if account is call.device.accounts.first:
        raise Refusal(400, "ResourceCannotBeDeleted", "The BMC's first account cannot be deleted.")
    account.enabled = False  # ends its sessions
    del call.device.accounts.by_id[account.id]
    return DONE


ROUTES: Routes = {
    ACCOUNT_SERVICE: {"GET": _service},
    _ACCOUNTS: {"GET": _accounts, "POST": _create},
    f"{_ACCOUNTS}/*": {"GET": lambda call: _document(call, _named(call)), "PATCH": _change, "DELETE": _delete},
    _ROLES: {"GET": lambda call: collection(_ROLES, "Role", [f"{_ROLES}/{role.name}" for role in reversed(Role)])},
    f"{_ROLES}/*": {"GET": _role},
}
