from ansible_collections.edgeops.maintenance.plugins.module_utils._operations.node_progress import LONGEST_FAILURE
from hypothesis import given
from hypothesis import strategies as st

from engine import part

QUIET = {"nodes": 3, "out": [], "paused": "", "upgrade": None, "windows": [], "unread": []}
NODE = {"name": "node-a", "in_service": False, "change": "CHG-1", "step": "rebooting", "age": 4000, "run": "alive"}
NODE |= {"waits_for": "its reboot", "note": ""}
NIGHT = {"name": "night", "state": "started", "open": True, "end": "2030-01-31T04:00:00+00:00"}


def table(sites, *plain_hosts):
    text, _, last = part("status").table(sites, plain_hosts).rpartition("\n")
    assert "edgeops.maintenance.audit" in last
    return text


def test_plain_hosts_are_not_taken_for_sites_that_do_not_answer():
    assert table({}, "till-1", "till-2") == "Not asked, for want of a cluster: till-1, till-2."
    assert table({"oslo": QUIET}, "till-1").endswith("till-1.\n1 site. 3 nodes.")


def test_only_what_will_not_end_by_itself_is_a_trouble():
    steps = [NODE | {"name": step, "step": step} for step in ("failed", "unreadable", "parked", "working", "cordoned")]
    status = QUIET | {"out": [*steps, NODE | {"name": "lost", "run": "dead"}], "paused": "by ada"}
    assert list(part("status").troubles(status)) == ["failed", "unreadable", "lost"]
    upgrade = {"version": "4.16.1", "failed": True, "message": "No space."}
    assert list(part("status").troubles(QUIET | {"upgrade": upgrade})) == [""]


def test_one_quiet_site():
    assert table({"oslo": QUIET}) == "Nothing is under way at: oslo.\n1 site. 3 nodes."


def test_a_row_for_each_thing_that_is_under_way():
    sites = {"oslo": QUIET | {"out": [NODE], "paused": "by ada"}, "bern": {"error": "Cannot\nreach it."}, "riga": QUIET}
    assert table(sites).splitlines() == [
        "SITE  NODE    CHANGE  STEP       AGE        RUN    DETAILS",
        "bern  -       -       no answer  -          -      Cannot reach it.",
        "oslo  -       -       paused     -          -      by ada",
        "oslo  node-a  CHG-1   rebooting  1 h 6 min  alive  Waits for its reboot.",
        "",
        "Nothing is under way at: riga.",
        "3 sites: 1 paused, 1 not answering. 6 nodes: 1 out of service.",
    ]


def test_what_a_hundred_sites_share_is_said_once():
    sites = {f"site-{number:03}": QUIET | {"windows": [NIGHT]} for number in range(100)}
    text = table(sites | {"site-042": sites["site-042"] | {"out": [NODE]}})
    assert (text.count("night"), len(text.splitlines()) < 10) == (1, True)
    assert [line[:9] for line in text.splitlines() if "window" in line or "CHG-1" in line] == ["100 sites", "site-042 "]


TEXT = st.text("ab -\n\x1b\u202eé", max_size=300) | st.just("x" * 5000)
NODES = st.fixed_dictionaries(dict.fromkeys(("name", "change", "note"), TEXT) | {"age": st.integers(0, 10**9)})
SITES = st.builds(
    lambda nodes, why: QUIET | {"out": [NODE | n for n in nodes], "paused": why}, st.lists(NODES, max_size=2), TEXT
)


@given(st.dictionaries(TEXT, SITES | st.fixed_dictionaries({"error": TEXT}), max_size=5))
def test_any_text_fits_120_columns_and_sends_no_control_code(sites):
    assert all(len(line) <= 120 and line.isprintable() for line in table(sites).split("\n"))


def test_the_longest_failure_that_a_node_records_is_shown_whole():
    failure = " ".join(f"w{number:03}" for number in range(LONGEST_FAILURE // 5))
    text = table({"oslo": QUIET | {"out": [NODE | {"note": f"{failure}. Done so far: packages."}]}})
    assert failure in " ".join(text.split())
