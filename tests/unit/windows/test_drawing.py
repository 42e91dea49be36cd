from xml.etree import ElementTree

import pytest
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.topology import MOST_SWITCHES, drawing


def ring(size, name="s"):
    return {
        "switches": [{"id": f"{n}", "name": f"{name}{n}", "maintenance": False} for n in range(size)],
        "links": [{"id": f"l{n}", "a": f"{n}", "z": f"{(n + 1) % size}", "maintenance": n == 0} for n in range(size)],
    }


def titles(svg):
    return [title.text for title in ElementTree.fromstring(svg).iter("title")]


def test_paths_are_drawn_before_and_after_and_names_stay_text():
    name = '</title><script>"&'
    shown = titles(
        drawing(ring(3, name), [{"name": name, "action": "move", "path_before": ["l0"], "path": ["l2", "l1"]}])
    )
    assert (shown.count(f"Path before: {name}"), shown.count(f"Path after the move: {name}")) == (1, 2)
    assert f"{name}0 (0)" in shown


def test_a_large_network_is_cut_down_to_the_switches_around_the_work():
    detour = {"name": "x", "action": "move", "path_before": ["l0"], "path": [f"l{n}" for n in range(1, 500)]}
    svg = drawing(ring(500), [detour])
    assert svg.count("<circle") == MOST_SWITCHES
    assert "Link l0" in titles(svg)
    assert f"{MOST_SWITCHES} of 500 switches" in svg


@pytest.mark.parametrize("size", [1, 2, 30])
def test_every_switch_has_a_place_of_its_own_on_the_page(size):
    svg = ElementTree.fromstring(drawing(ring(size) | {"links": ring(size)["links"][: size // 2]}, []))
    width, height = map(int, svg.get("viewBox").split()[2:])
    places = {(int(circle.get("cx")), int(circle.get("cy"))) for circle in svg.iter("circle")}
    assert len(places) == size
    assert all(0 < x < width and 0 < y < height for x, y in places)


def test_no_topology_draws_nothing():
    assert drawing({}, []) == ""
