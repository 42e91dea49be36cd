import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.bmc.address import Address, parse
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from hypothesis import given
from hypothesis import strategies as st

SYSTEM = "/redfish/v1/Systems/1"
METAL3 = "redfish redfish-virtualmedia redfish-uefihttp idrac-redfish idrac-virtualmedia ilo5-redfish ilo5-virtualmedia"


@pytest.mark.parametrize("scheme", METAL3.split())
def test_every_redfish_scheme_of_metal3(scheme):
    assert parse(f"{scheme}://bmc{SYSTEM}") == Address("https", "bmc", 443, SYSTEM)
    assert parse(f"{scheme}+https://bmc:8443/redfish/v1/") == Address("https", "bmc", 8443)
    assert parse(f"{scheme}+http://bmc{SYSTEM}/") == Address("http", "bmc", 80, SYSTEM)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://bmc.example", Address("https", "bmc.example", 443)),
        (" HTTPS://[fd00::1]:444/ ", Address("https", "fd00::1", 444)),
        ("bmc", Address("ipmi", "bmc", 623)),
        ("192.0.2.1:6230", Address("ipmi", "192.0.2.1", 6230)),
        ("ipmi://[fd00::1]:623", Address("ipmi", "fd00::1", 623)),
        ("ipmi://bmc?privilegelevel=OPERATOR", Address("ipmi", "bmc", 623, privilege=3)),
        ("libvirt://bmc:6233/?abc=def", Address("ipmi", "bmc", 6233)),
    ],
)
def test_other_forms(text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "redfsh://bmc", "redfish+ftp://bmc", "redfish+://bmc", "https://", "https://bmc:x", "https://bmc:0"),
        *("bmc:70000", "fd00::1", "https://[fd00::1", f"bmc{SYSTEM}", "b mc", "bmc\nother", "{{bmc}}", "a..b"),
        *("ipmi://bmc?privilegelevel=ROOT", "x" * 3000),
    ],
)
def test_what_is_malformed_is_refused(text):
    with pytest.raises(MaintenanceError, match="address"):
        parse(text)


def test_a_login_in_the_address_is_refused_and_not_repeated():
    with pytest.raises(MaintenanceError) as refusal:
        parse("https://root:hunter2@bmc")
    assert "hunter2" not in str(refusal.value)


@given(st.sampled_from(["", "https://", "ipmi://", "redfish+http://"]), st.text() | st.text("ab1.:/[]?%#"))
def test_any_text_is_refused_or_reads_back_the_same(scheme, rest):
    try:
        address = parse(scheme + rest)
    except MaintenanceError:
        return
    assert parse(str(address)) == address
