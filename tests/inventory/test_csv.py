"""A CSV inventory, as people and spreadsheets write it."""

import csv
import io

import pytest

from tests.support.manual import blocks

HEADER = "node,address,username,password"
ROW = "worker-1,ipmi://bmc-1.example.com,admin,hunter2"
CLEAN = f"{HEADER}\n{ROW}\n"


def rewritten(text, change=lambda row: row, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(map(change, csv.reader(io.StringIO(text))))
    return out.getvalue()


def with_header(text, change):
    header, rest = text.split("\n", 1)
    return f"{change(header)}\n{rest}"


SAVED = {
    "semicolons": lambda text: rewritten(text, delimiter=";"),
    "tabs": lambda text: rewritten(text, delimiter="\t"),
    "all quoted": lambda text: rewritten(text, quoting=csv.QUOTE_ALL),
    "columns reversed": lambda text: rewritten(text, lambda row: row[::-1]),
    "empty columns around": lambda text: rewritten(text, lambda row: ["", *row, "", ""]),
    "carriage returns": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 with no BOM": lambda text: text.encode("utf-16-be"),
    "capitals": lambda text: with_header(text, str.upper),
    "other words": lambda text: text.replace("node,address,username", "Node Name,BMC address,User"),
    "title": lambda text: f'Rack 7, "the old one\n\n{text}'.replace('"the old one', 'the "old" one'),
    "sep line": lambda text: "sep=;\n" + rewritten(text, delimiter=";"),
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,,,\n  \n"),
    "numbers with a point": lambda text: text.replace(",1,", ",1.0,"),
    "zeros kept by a formula": lambda text: text.replace("0123", '"=""0123"""'),
    "all at once": lambda text: (
        "Inventory;;\r\n;;\r\n" + rewritten(with_header(text, str.title), delimiter=";") + ";;;\r\n"
    ).encode("utf-16"),
}


def test_each_row_is_a_device_and_its_login_stays_text(imported, sample):
    result = imported(sample("inventory.csv"))
    assert result.err == ""
    assert result.pick("nodeName", "address", "level", "timeout", "options") == [
        ("worker-1", "ipmi://bmc-1.example.com", 1, "30s", {"cipher": "17"}),
        ("worker-2", "redfish://bmc-2.example.com/redfish/v1/Systems/1", 1, "1m", {"insecure": "true"}),
        ("worker-2", "fence-agent://apc_snmp", 2, "45s", {"ip": "pdu-a.example.com", "plug": "4"}),
        ("worker-3", "ipmi://[2001:db8::3]:6230", 1, "30s", None),
    ]
    passwords = [device["login"]["password"] for device in result.devices]
    assert passwords == ["0123", 'semi;colon, and "quote"', "1e3", "pässword"]


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_sheet_gives_what_a_clean_one_does(imported, sample, form):
    text = sample("inventory.csv")
    result = imported(SAVED[form](text))
    assert (result.code, result.out) == (0, imported(text).out), result.err


def test_the_example_in_the_manual(imported):
    result = imported(blocks("docs/moving-from-a-peer.md", "csv")[0].text)
    assert (result.err, result.pick("nodeName", "level")) == ("", [("worker-1", 1), ("worker-2", 1), ("worker-2", 2)])


def test_a_local_code_page_matters_only_in_a_cell_that_is_read(imported):
    text = f"Übersicht\n{HEADER},Räume\n{ROW},Küche\n"
    assert imported(text.encode("cp1252")).devices == imported(CLEAN).devices
    refusal = imported(text.replace("hunter2", "hünter2").encode("cp1252")).refusal
    assert "row 3: the password is not UTF-8" in refusal


def test_all_that_is_left_out_is_named(imported):
    result = imported(f"Rack 7\n{HEADER},owner\n{ROW},me\n#worker-2,ipmi://b,c,d\n{HEADER},owner\n{ROW},you\n")
    assert len(result.devices) == 1
    assert [line.removeprefix("warning: a: ") for line in result.err.splitlines()] == [
        "row 2: columns that are not imported: 'owner'",
        "row 1: not imported: it is above the header",
        "row 4: not imported: it is a comment",
        "row 5: not imported: it repeats the header",
        "row 6: not imported: it repeats a: row 3",
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",ipmi://b,admin,s3cret", "has no node"),
        ("w,,admin,s3cret", "has no address"),
        ("w x,ipmi://b,admin,s3cret", "not a Kubernetes name"),
        ("w,192.0.2.1,admin,s3cret", "does not say how to reach"),
        ("w,https://b,admin,s3cret", "does not say how to reach"),
        ("w,telnet://b,admin,s3cret", "no driver serves"),
        ("w,ipmi://192.0.2.010,admin,s3cret", "no valid host"),
        ("w,ipmi://admin:s3cret@b,,", "holds a login"),
        ("w,ipmi://b,admin,", "has no value for 'password'"),
        ("w,ipmi://b,admin,s3cret,rest", "more cells than the header"),
        ("w,ipmi://b,admin,s3cret ", "starts or ends with a space"),
        ('w,ipmi://b,admin,"s3cret\nmore"', "control character"),
        ('w,ipmi://b,admin,"s3cret', "quote is not closed"),
        ("w,ipmi://b,admin,1.23E+11", "a spreadsheet has turned the password"),
        ("w,ipmi://b,admin," + "s3cret" * 4, "longer than the 20 bytes"),
        ("w,ssh://b,admin,s3cret", "known_hosts"),
        ("w,fence-agent://scsi,admin,s3cret", "does not switch a machine's power"),
        ("w,ipmi://BMC-1.example.com:623,admin,s3cret", "same device as a: row 2, which is another node"),
        ("worker-1,ipmi://bmc-1.example.com,admin,s3cret", "with other settings"),
        ("worker-1,ipmi://b,admin,s3cret", "both need a level"),
    ],
)
def test_an_unclear_row_is_named_with_its_cause_and_without_its_password(imported, row, cause):
    refusal = imported(f"{CLEAN}{row}\n").refusal
    assert refusal.startswith("error: a: row 3: ") and cause in refusal and "s3cret" not in refusal


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("level", "first", "the level must be"),
        ("timeout", "2 days", "the timeout must be"),
        ("checkIdentity", "maybe", "true or false"),
        ("options", "cipher", "NAME=VALUE"),
        ("options", "speed=1", "no option 'speed'"),
        ("driver", "redfish", "scheme and the driver differ"),
        ("secret", "bmc-login", "both a login and the name of a Secret"),
        ("BMC", "ipmi://b", "could both be the address"),
    ],
)
def test_an_unclear_column_is_named(imported, column, value, cause):
    assert cause in imported(f"{HEADER},{column}\n{ROW},{value}\n").refusal


def test_a_password_is_not_taken_for_a_comment(imported):
    assert "a comment or a password" in imported("password,username,node,address\n#1,admin,w,ipmi://b\n").refusal


def test_a_device_above_the_header_is_not_taken_for_a_title(imported):
    assert "row 1: has a device above the header" in imported(f"{ROW}\n{HEADER}\n").refusal


def test_one_run_names_every_fault_and_each_cause_once(imported):
    rows = "".join(f"w{number},,a,b\n" for number in range(50))
    first, second = imported(f"{HEADER}\n{rows},ipmi://b,a,b\n").refusal.splitlines()
    assert "row 2, row 3" in first and "has no address" in first and "row 52: has no node" in second


def test_a_bare_host_takes_its_driver_from_a_column_or_the_flag(imported):
    text = "node,address,driver,port,secret\na,2001:db8::1,,6230,s\nb,bmc-b,Redfish,,s\nc,http://bmc-c/redfish/v1,,,s\n"
    assert imported(text, flags=["--driver", "ipmi"]).pick("address", "secretName", "login") == [
        ("ipmi://[2001:db8::1]:6230", "s", None),
        ("redfish://bmc-b", "s", None),
        ("redfish+http://bmc-c/redfish/v1", "s", None),
    ]


def test_with_no_login_column_one_secret_serves_all(imported):
    result = imported("node,address\nWorker-1,ipmi://b\n")
    assert result.pick("nodeName", "secretName") == [("worker-1", "bmc-login")]
    assert "uses the Secret bmc-login" in result.err and "lower case" in result.err


def test_netboxs_export_has_the_bmc_in_its_oob_ip(imported, sample):
    text = sample("netbox.csv") + "b,Active,Acme,Box 2U,,2001:db8::2/64\nswitch,Active,Acme,Net 48,198.51.100.9/24,\n"
    result = imported(text, flags=["--driver", "redfish"])
    assert result.pick("nodeName", "address", "secretName") == [
        ("a", "redfish://192.0.2.1", "bmc-login"),
        ("b", "redfish://[2001:db8::2]", "bmc-login"),
    ]
    assert "prefix length is dropped" in result.err and "row 4: not imported: it has no OOB IP" in result.err
    assert "pass --driver" in imported(text).refusal


def test_a_machines_own_address_in_netbox_is_not_taken_for_its_bmc(imported):
    text = "Name,Status,IP Address\na,Active,198.51.100.1/24\n"
    assert "add the column OOB IP" in imported(text, flags=["--driver", "ipmi"]).refusal


def test_a_backslash_in_an_option_is_kept(imported):
    text = "node,address,secret,options\nw,fence-agent://vmware_rest,s,ip=h plug=prod\\db\n"
    assert imported(text).pick("options") == [({"ip": "h", "plug": "prod\\db"},)]
