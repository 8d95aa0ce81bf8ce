import pytest

from pilotage import ResourceView
from tests.rig.api import inventory


def message(kind, seq, **keys):
    return {"type": kind, "seq": seq, "cursor": f"c{seq}", **keys}


SNAPSHOT = message(
    "snapshot", 4, resources=inventory("n[0-3]", "0-3"), include="0-2", exclude="3", up="0-1", down="2-3"
)


@pytest.fixture
def view():
    view = ResourceView()
    view.apply(SNAPSHOT)
    return view


def test_fitting_now_needs_up_and_fitting_ever_needs_include(view):
    assert [view.can_fit_now(nodes, cores=4) for nodes in (2, 3, 4)] == [True, False, False]
    assert [view.can_ever_fit(nodes, cores=4) for nodes in (2, 3, 4)] == [True, True, False]
    assert not view.can_ever_fit(cores=5)
    assert not view.can_ever_fit(gpus=1)
    assert not view.can_ever_fit(properties="fast")


def test_a_pilot_comes_and_goes_without_a_trace(view):
    before = repr(vars(view) | {"seq": 0, "cursor": ""})
    grow = inventory("g[1-2]", "8-9", gpu="0-1")
    grow["execution"]["properties"] = {"a100": "8"}
    view.apply(message("delta", 5, grow=grow, include="8-9", up="8-9", expires={"8-9": 99.0}))
    assert (view.hosts[9], view.expires) == ("g2", {8: 99.0, 9: 99.0})
    assert view.can_fit_now(2, gpus=2)
    assert str(view.matching(gpus=1, properties=["a100"])) == "8"
    view.apply(message("delta", 6, down="8-9", shrink="8-9"))
    assert repr(vars(view) | {"seq": 0, "cursor": ""}) == before


def test_properties_and_sets_move(view):
    view.apply(message("delta", 5, exclude="0", down="0", **{"property-add": {"a": "0-1", "b": "1"}}))
    view.apply(message("delta", 6, **{"property-remove": {"a": "0", "b": "1"}}))
    assert {name: str(ranks) for name, ranks in view.properties.items()} == {"a": "1"}
    assert (str(view.exclude), str(view.down)) == ("0,3", "0,2-3")


def test_a_snapshot_replaces_everything(view):
    view.apply(message("delta", 5, expires={"0": 1.0}, **{"property-add": {"a": "0"}}))
    view.apply(SNAPSHOT)
    assert (view.seq, view.properties, view.expires) == (4, {}, {})


@pytest.mark.parametrize("skipping", [message("delta", 6, up="2"), message("bookmark", 5)])
def test_a_gap_is_refused(view, skipping):
    with pytest.raises(ValueError, match="the view is at 4"):
        view.apply(skipping)
    assert (view.cursor, str(view.up)) == ("c4", "0-1")
