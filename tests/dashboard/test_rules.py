"""The timeline's grid against a naive sum, and the lifetimes of codes and sessions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilotage.protocol.problems import Unauthorized
from pilotage_service.core import sessions, tokens
from pilotage_service.core.state import State
from pilotage_service.core.units.timeline import Grid

SPANS = st.tuples(st.integers(0, 199), st.integers(1, 8), st.floats(0, 1000), st.floats(0, 1000))


@given(st.lists(st.lists(SPANS, min_size=1, max_size=10), min_size=1, max_size=4))
def test_the_grid_equals_a_naive_sum_however_it_grew(batches):
    grid = Grid(0.0, 0.0)
    for turn, batch in enumerate(batches, 1):
        for host in range(len(grid.hosts), 50 * turn):
            grid.add_host(f"n{host}", 8)
        batch[:] = [(host % len(grid.hosts), cores, *sorted(times)) for host, cores, *times in batch]
        grid.add([("u", f"n{host}", *rest, "done") for host, *rest in batch], latest=1000)
    timeline = grid.describe()
    step, lanes = timeline["step"], timeline["lanes"]
    assert len(lanes) <= 48
    assert sum(lane["size"] for lane in lanes) == timeline["hosts"]
    for lane in lanes:
        expected = [0.0] * len(lane["busy"])
        for host, cores, started, ended in (span for batch in batches for span in batch):
            if int(lane["first"][1:]) <= host <= int(lane["last"][1:]):
                for column in range(len(expected)):
                    expected[column] += cores * max(
                        0, min(ended / step, column + 1) - max(started / step, column)
                    )
        assert max(abs(ours - naive) for ours, naive in zip(lane["busy"], expected, strict=True)) < 1e-3


def test_an_agents_wrong_clock_cannot_stretch_the_grid():
    grid = Grid(100.0, 100.0)
    grid.add_host("n", None)
    grid.add([("u", "n", 1, 0.0, 1e300, "done"), ("v", "n", 1, 150.0, 120.0, "done")], latest=200)
    timeline = grid.describe()
    assert (timeline["end"], timeline["capacity"]) == (200, None)
    assert sum(timeline["lanes"][0]["busy"]) * timeline["step"] == 100


@pytest.mark.parametrize(("kind", "seconds"), [("code", 300), ("session", 12 * 3600)])
def test_codes_and_sessions_expire_and_are_few(kind, seconds):
    state = State("term")
    tokens.create(state, "pilotage", "admin", "admin", "secret")
    token = tokens.authenticate(state, "secret")
    for number in range(33):
        sessions.grant(state, token, kind, f"stand-in {number}")
    assert "stand-in" not in str(state.out.settings)
    state.now = seconds - 1
    assert [sessions.find(state, kind, f"stand-in {number}") for number in (0, 1, 32)] == [None, token, token]
    state.now = seconds
    with pytest.raises(Unauthorized, match="expired"):
        sessions.find(state, kind, "stand-in 32")
