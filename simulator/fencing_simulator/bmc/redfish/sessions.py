"""Logging in to Redfish, by a session or by basic authentication."""

import base64
import secrets

import msgspec

from fencing_simulator.bmc.accounts import Account, Role
from fencing_simulator.bmc.redfish.documents import SESSION_SERVICE, SESSIONS, Document, collection, link, resource
from fencing_simulator.bmc.redfish.handlers import (
    DONE,
    SESSION_IDLE_LIMIT,
    Call,
    Refusal,
    Reply,
    Routes,
    Session,
    not_found,
)


class _Login(msgspec.Struct):
    UserName: str
    Password: str


def authenticate(call: Call) -> Account:
    headers, kinds = call.request.headers, call.device.faults.redfish_auth
    if token := headers.get("X-Auth-Token"):
        session = call.state.sessions.get(token)
        if session is None or not session.account.enabled or kinds == "basic":
            raise _refuse(call, 401)
        call.state.sessions.touch(token)
        return session.account
    scheme, _, encoded = headers.get("Authorization", "").partition(" ")
    try:
        username, colon, password = base64.b64decode(encoded, validate=True).partition(b":")
    except ValueError:
        raise _refuse(call, 401) from None
    if scheme.lower() != "basic" or not colon or kinds == "session":
        raise _refuse(call, 401)
    return _check_password(call, username, password)


def _check_password(call: Call, username: bytes, password: bytes) -> Account:
    account = call.device.check_login(username, password)
    if account is None:
        raise _refuse(call, call.device.faults.refusal_status)
    return account


def _refuse(call: Call, status: int) -> Refusal:
    call.device.record("redfish", "login", "refused")
    return Refusal(status, "NoValidSession", "The login is not valid.", {"WWW-Authenticate": 'Basic realm="BMC"'})


def _log_in(call: Call) -> Reply:
    try:
        login = call.body(_Login)
    except Refusal:
        raise Refusal(400, "MalformedJSON", "Send a JSON object with UserName and Password.") from None
    account = _check_password(call, login.UserName.encode(), login.Password.encode())
    if call.device.full:
        call.device.record("redfish", "login", "refused")
        raise Refusal(503, "SessionLimitExceeded", "The BMC has no free session.")
    token, session = secrets.token_hex(16), Session(f"{SESSIONS}/{next(call.state.numbers)}", account)
    call.state.sessions.add(token, session)
    call.device.record("redfish", "login")
    return Reply(201, _document(session), {"X-Auth-Token": token, "Location": session.path})


def _log_out(call: Call) -> Reply:
    token, session = _named(call)
    if session.account is not call.account:
        call.require(Role.Administrator)
    call.state.sessions.remove(token)
    call.device.record("redfish", "logout")
    return DONE


def _named(call: Call) -> tuple[object, Session]:
    for token, session in call.state.sessions.all().items():
        if session.path == call.path:
            return token, session
    raise not_found()


def _document(session: Session) -> Document:
    return resource(session.path, "Session", "Session", UserName=session.account.username)


def _service(call: Call) -> Document:
    settings = {"ServiceEnabled": True, "SessionTimeout": SESSION_IDLE_LIMIT}
    return resource(SESSION_SERVICE, "SessionService", "Sessions", **settings, Sessions=link(SESSIONS))


def _sessions(call: Call) -> Document:
    return collection(SESSIONS, "Session", [session.path for session in call.state.sessions.all().values()])


ROUTES: Routes = {
    SESSION_SERVICE: {"GET": _service},
    SESSIONS: {"GET": _sessions, "POST": _log_in},
    f"{SESSIONS}/*": {"GET": lambda call: _document(_named(call)[1]), "DELETE": _log_out},
}
