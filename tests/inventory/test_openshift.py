"""OpenShift's install-config.yaml."""

import pytest

CREDENTIALS = """\
controlPlane:
  name: master
  fencing:
    credentials:
      - hostname: a.example.com
        address: https://192.0.2.1/redfish/v1/Systems/1
        username: root
        password: 0123
        certificateVerification: Disabled
"""


def test_each_host_with_a_bmc_is_a_device(imported, sample):
    more = """\
      - name: b
        role: worker
        bmc:
          address: idrac-virtualmedia://192.0.2.2/redfish/v1/Systems/System.Embedded.1
          username: root
          password: "on"
          disableCertificateVerification: True
      - name: c
"""
    result = imported(sample("install-config.yaml") + more)
    assert result.pick("nodeName", "address", "options") == [
        ("a", "ipmi://192.0.2.1", None),
        ("b", "redfish://192.0.2.2/redfish/v1/Systems/System.Embedded.1", {"insecure": "true"}),
    ]
    assert [tuple(login.values()) for (login,) in result.pick("login")] == [("fencer", "change-me"), ("root", "on")]
    assert result.err == "warning: a: host 3: not imported: it has no BMC address\n"


def test_a_two_node_clusters_fencing_credentials_come_before_its_hosts(imported, sample):
    result = imported(sample("install-config.yaml") + CREDENTIALS)
    assert result.pick("nodeName", "address", "options") == [
        ("a.example.com", "redfish://192.0.2.1/redfish/v1/Systems/1", {"insecure": "true"})
    ]
    assert result.pick("login") == [({"username": "root", "password": "0123"},)]
    assert "host 1: not imported: a fencing credential has the same BMC" in result.err


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (", password: change-me", "", "host 1: needs a username and a password"),
        ("name: a\n", "role: worker\n", "host 1: has no name"),
        ("hostname: a.example.com", "macAddress: 00:00:5e:00:53:01", "credential 1: has no hostname"),
        ("Disabled", "no", "must be Enabled or Disabled"),
        ("  baremetal:\n    hosts:", "  baremetal:\n    - hosts:", "platform.baremetal.hosts is not laid out"),
    ],
)
def test_what_is_unclear_is_named(imported, sample, old, new, cause):
    assert cause in imported((sample("install-config.yaml") + CREDENTIALS).replace(old, new)).refusal


def test_a_mistyped_field_is_named(imported, sample):
    result = imported(sample("install-config.yaml", "username", "disableCertVerification: true, username"))
    assert result.devices and "fields that are not imported: disableCertVerification" in result.err
