"""`aws:///ZONE/ID`: an EC2 instance, through botocore."""

import functools
import io
import logging
import re
from collections.abc import Mapping
from typing import Any

import botocore.loaders
import botocore.session
import urllib3
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from fencing_drivers import _cloud, _cloud_session, _http
from fencing_drivers._errors import MayResume
from fencing_drivers._json import dig
from fencing_drivers.contract import Attempt, ConfigError, Driver, DriverError, LoginRefused, Power

_REGION = r"[a-z]{2,4}(?:-[a-z]{2,12}){1,3}-[0-9]{1,2}"
_ADDRESS = re.compile(rf"aws:///(?P<region>{_REGION})(?:[a-z]|(?:-[a-z0-9]{{1,8}}){{2,4}})/(?P<id>i-[0-9a-f]{{8,17}})")
_STATES = {"running": Power.ON, "stopped": Power.OFF, "terminated": Power.OFF}
_GROUP_TAG = "aws:autoscaling:groupName"
_THROTTLED = ("RequestLimitExceeded", "Throttling", "ThrottlingException")
_WRONG_LOGIN = ("AuthFailure", "InvalidClientTokenId", "SignatureDoesNotMatch")  # whatever the HTTP status
_CANNOT_STOP = ("UnsupportedOperation", "OperationNotPermitted")
# EC2's description takes tens of megabytes, so every device uses one copy.
_LOADER = botocore.loaders.create_loader()

# At debug level the library logs each request's headers, and so a session token.
logging.getLogger("botocore").setLevel(logging.INFO)


class Aws(Driver):
    OPTIONS = ("endpoint", "region")
    POLL = _cloud.POLL

    def __init__(self, address: str, options: Mapping[str, str], secret: Mapping[str, str]) -> None:
        if not (match := _ADDRESS.fullmatch(address)):
            raise ConfigError("the address must be aws:///ZONE/ID, as in aws:///us-east-1a/i-0123456789abcdef0")
        self._region, self._id = match["region"], match["id"]
        self._endpoint = _cloud.endpoint(options)
        if options.get("region", self._region) != self._region:
            raise ConfigError(f"the address is in {self._region}, which is not the option region")
        # The region becomes part of a host name, and other partitions have other operators.
        if not (self._endpoint or "region" in options or self._region in _public_regions()):
            raise ConfigError(f"{self._region} is not a known public region. If it is right, set the option region")
        self._keys = _cloud.login(secret, "username", "password") or (None, None)
        self._token = secret.get("token", "").strip() or None
        self._session = _cloud_session.Session()
        self._client: Any = None
        self._instance: dict[str, Any] = {}

    def power(self, attempt: Attempt) -> Power:
        groups = self._call(attempt, "describe_instances", InstanceIds=[self._id]).get("Reservations", [])
        found = [one for group in groups for one in group.get("Instances", []) if one.get("InstanceId") == self._id]
        if len(found) != 1:
            raise DriverError(f"EC2 does not list the instance {self._id}")
        self._instance = found[0]
        state = self._instance.get("State", {}).get("Name", "")
        if state == "stopped" and "Hibernate" in self._instance.get("StateReason", {}).get("Code", ""):
            raise MayResume("the instance is hibernated, so its processes would run again at the next start")
        attempt.saw(state)
        return _STATES.get(state, Power.UNKNOWN)

    def cut(self, attempt: Attempt) -> None:
        self._call(attempt, "stop_instances", InstanceIds=[self._id], Force=True, SkipOsShutdown=True)

    def restore(self, attempt: Attempt) -> None:
        self._call(attempt, "start_instances", InstanceIds=[self._id])

    def check_capability(self, attempt: Attempt) -> str:
        instance, warnings = self._instance, []
        if instance.get("RootDeviceType") == "instance-store":
            raise ConfigError("EC2 cannot stop an instance whose root volume is an instance store. Use an EBS root")
        if instance.get("InstanceLifecycle") == "spot":
            persistent = self._spot_is_persistent(attempt)
            if persistent is False:
                raise ConfigError("EC2 cannot stop a one-time Spot instance. Use a persistent request, or on-demand")
            if persistent is None:
                warnings.append(
                    "this is a Spot instance, and EC2 cannot stop it if its request is one-time. "
                    "To have that checked, allow ec2:DescribeSpotInstanceRequests"
                )
        protection = self._if_allowed(
            attempt, "describe_instance_attribute", InstanceId=self._id, Attribute="disableApiStop"
        )
        if dig(protection, "DisableApiStop", "Value") is True:
            raise ConfigError("the instance has stop protection, so EC2 would refuse the Off. Turn disableApiStop off")
        if group := next((tag["Value"] for tag in instance.get("Tags", ()) if tag["Key"] == _GROUP_TAG), None):
            warnings.append(f"the Auto Scaling group {group} replaces a stopped instance, so this node may not return")
        return "; ".join(warnings)

    def _spot_is_persistent(self, attempt: Attempt) -> bool | None:
        """None if EC2 does not say."""
        ours = [{"Name": "instance-id", "Values": [self._id]}]
        if (reply := self._if_allowed(attempt, "describe_spot_instance_requests", Filters=ours)) is None:
            return None
        return any(request.get("Type") == "persistent" for request in reply.get("SpotInstanceRequests", ()))

    def _if_allowed(self, attempt: Attempt, operation: str, **parameters: object) -> Any:
        """A fence does not need this call, so a login may lack the right to it. Its failure fails no check."""
        try:
            return self._call(attempt, operation, **parameters)
        except DriverError:
            return None

    def close(self, attempt: Attempt) -> None:
        self._session.close()

    def _call(self, attempt: Attempt, operation: str, **parameters: object) -> Any:
        self._session.attempt = attempt
        try:
            self._client = self._client or self._connect()
            return getattr(self._client, operation)(**parameters)
        except NoCredentialsError:
            self._client = None
            raise ConfigError("no AWS credentials were found, in the secret or in the environment") from None
        except ClientError as error:
            fault, reply = error.response.get("Error", {}), error.response.get("ResponseMetadata", {})
            code, wait = fault.get("Code") or "", _http.retry_after(reply.get("HTTPHeaders", {}).get("retry-after"))
            status = reply.get("HTTPStatusCode", 0)
            if code in _WRONG_LOGIN:
                raise LoginRefused(f"EC2 refused the login ({code}): {fault.get('Message')}") from None
            if code in _CANNOT_STOP:
                raise ConfigError(
                    f"EC2 does not allow this for the instance ({code}): {fault.get('Message')}"
                ) from None
            raise _cloud.error("EC2", status, code, fault.get("Message"), wait, code in _THROTTLED) from None
        except BotoCoreError as error:
            raise DriverError(str(error)) from None

    def _connect(self) -> Any:
        client = _session().create_client(
            "ec2",
            region_name=self._region,
            endpoint_url=self._endpoint,
            aws_access_key_id=self._keys[0],
            aws_secret_access_key=self._keys[1],
            aws_session_token=self._token,
            config=Config(retries={"total_max_attempts": 1}),
        )
        client.meta.events.register("before-send", self._send)
        return client

    def _send(self, request: Any, **_: object) -> Any:
        """botocore signs a request, and our session sends it."""
        headers = dict(request.headers)
        reply = self._session.request(request.method, request.url, data=request.body, headers=headers)
        raw = urllib3.HTTPResponse(io.BytesIO(reply.content), preload_content=False)
        return AWSResponse(request.url, reply.status_code, reply.headers, raw)


def _session() -> Any:
    session = botocore.session.Session()
    session.register_component("data_loader", _LOADER)
    return session


@functools.cache
def _public_regions() -> frozenset[str]:
    return frozenset(_session().get_available_regions("ec2"))
