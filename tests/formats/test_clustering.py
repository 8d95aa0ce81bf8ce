import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilotage.formats.clustering import clustered, rule
from pilotage.protocol.problems import Invalid


def clusters(text, *units):
    found = {}
    for unit in clustered({"units": [{"command": "x", **unit} for unit in units]}, rule(text))["units"]:
        found.setdefault(unit["cluster"], []).append(unit.get("name"))
    return found


@pytest.mark.parametrize(
    ("text", "sizes"), [("size=3", [3, 3, 1]), ("count=3", [3, 2, 2]), ("count=9999999999", [1] * 7)]
)
def test_each_level_is_divided(text, sizes):
    found = clusters(text, {"name": "b", "array": "1-7", "after": ["s"]}, {"name": "a", "stage": "s"})
    assert found.pop("level1-1") == ["a"]
    assert [len(found[f"level2-{n + 1}"]) for n in range(len(found))] == sizes


def test_transformations_stay_apart_and_labels_are_kept():
    x, y = ({"attributes": {"Transformation": name}} for name in "xy")
    found = clusters("size=9", x, y, x, {"cluster": "level1-1"})
    assert found == {"level1-1": ["3"], "level1-2": ["0", "2"], "level1-3": ["1"]}


def test_a_written_out_array_has_its_index_in_expressions_and_attributes():
    spec = {"array": "7", "command": "x", "rank": "{{index}}", "attributes": {"FileSizes": {"f{{index}}": 1}}}
    [unit] = clustered({"units": [spec]}, rule("size=1"))["units"]
    assert (unit["rank"], unit["attributes"]) == ("7", {"FileSizes": {"f7": 1}})


def test_whole_flattens_labels_and_keeps_arrays():
    assert clusters("whole", {"name": "a", "array": "1-9"}, {"name": "b", "cluster": "c"}) == {
        "whole": ["a", "b"]
    }


@given(st.lists(st.integers(1, 12), min_size=1, max_size=20))
def test_a_runtime_budget_is_filled_first_fit_from_the_longest(runtimes):
    bins = []
    for at in sorted(range(len(runtimes)), key=lambda at: -runtimes[at]):
        roomy = [each for each in bins if sum(runtimes[n] for n in each) + runtimes[at] <= 10]
        roomy[0].append(at) if roomy else bins.append([at])
    found = clusters("runtime=10s", *({"runtime": runtime} for runtime in runtimes))
    assert sorted(list(map(int, names)) for names in found.values()) == sorted(map(sorted, bins))


def test_a_budget_needs_runtimes():
    with pytest.raises(Invalid, match="unit 'a': it has no 'runtime'"):
        clusters("runtime=1h", {"name": "a", "array": "1-2"})


@given(st.data())
def test_a_grouping_is_refused_just_when_it_makes_a_cycle(data):
    units, edges = [], set()
    for level in range(3):
        earlier = {unit["name"]: [unit] for unit in units}
        earlier |= {f"s{n}": [unit for unit in units if unit["stage"] == f"s{n}"] for n in range(level)}
        for _ in range(2):
            after = data.draw(st.lists(st.sampled_from(list(earlier)), max_size=1)) if earlier else []
            label = data.draw(st.sampled_from("abcd"))
            units.append({"name": f"u{len(units)}", "stage": f"s{level}", "cluster": label, "after": after})
            edges |= {(p["cluster"], label) for name in after for p in earlier[name] if p["cluster"] != label}
    for _ in range(2):
        edges |= {(a, d) for a, b in edges for c, d in edges if b == c}
    if any(a == b for a, b in edges):
        with pytest.raises(Invalid, match="the clusters would form a cycle: "):
            clusters("size=1", *units)
    else:
        assert set(clusters("size=1", *units)) == {unit["cluster"] for unit in units}


@pytest.mark.parametrize("text", ["", "size", "size=0", "count=-1", "runtime=0", "runtime=soon", "whole=2"])
def test_a_bad_rule_is_refused(text):
    with pytest.raises(ValueError, match="not "):
        rule(text)
