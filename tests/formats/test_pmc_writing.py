import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilotage.formats import pmc_file
from pilotage.formats.pmc_writing import command_line, dag_lines
from pilotage.protocol.problems import Invalid

ODD = "ab-#@\\'\"$é\xa0"
WORDS = st.text(f"{ODD}= \t\x0c", max_size=6)
NAMES = st.text(ODD, min_size=1, max_size=4)
FORWARDS = st.dictionaries(
    st.text(f"{ODD} ", min_size=1, max_size=3), WORDS.filter(bool), min_size=1, max_size=2
)
UNITS = st.fixed_dictionaries(
    {"command": st.lists(WORDS, min_size=1, max_size=4).filter(lambda argv: argv[0][:1] not in "-")},
    optional={
        "memory": st.integers(1, 2**40),
        "cores": st.integers(1, 2**16),
        "priority": st.integers(-(2**31), 2**31 - 1),
        "retries": st.integers(0, 1000),
        "runtime": st.integers(1, 10**9).map(lambda milliseconds: milliseconds / 1000),
        "forward_pipes": FORWARDS,
        "forward_files": FORWARDS,
        "attributes": st.fixed_dictionaries(dict.fromkeys(pmc_file.RECORD, NAMES)),
    },
)


@st.composite
def workloads(draw):
    units = []
    for name in draw(st.lists(NAMES, unique=True, max_size=5)):
        after = [unit["name"] for unit in units if draw(st.booleans())]
        units.append({"name": name, **draw(UNITS), **({"after": after} if after else {})})
    return {"units": draw(st.permutations(units))}


@given(workloads())
def test_what_was_written_reads_as_the_same_workload(workload):
    assert pmc_file.parse("\n".join(dag_lines(workload))) == workload


def test_it_is_laid_out_as_pegasus_does():
    record = {"PegasusId": "7", "Transformation": "ns::t:1.0", "DaxId": "ID1"}
    first = {"name": "a", "command": ["x"], "priority": 3, "cores": 2, "memory": 9, "attributes": record}
    second = {"command": "echo 'hi' > f\n", "after": ["a"], "cluster": "c", "gpus": 0, "inputs": []}
    assert dag_lines({"units": [first, second]}) == [
        "#@ 7 ns::t:1.0 ID1",
        "TASK a -m 9 -c 2 -p 3 x",
        "#@ 2 pilotage::unit 1",
        "TASK 1 /bin/sh -c \"echo \\'hi\\' > f\"",
        "",
        "EDGE a 1",
    ]


def test_arrays_and_stages_are_written_out():
    units = [
        {"name": "a", "array": "1-2", "command": ["x", "{{index}}"], "stage": "s"},
        {"name": "b", "array": "1-2", "command": ["y"], "after_each": ["a"]},
        {"name": "c", "array": "2", "command": ["y"], "after": ["b.{{index}}", "a.1"], "stage": "s"},
        {"name": "d", "command": ["z", "{{index}}"], "after": ["s", "a", "b"]},
    ]
    read = pmc_file.parse("\n".join(dag_lines({"units": units})))["units"]
    assert [(unit["name"], unit["command"], unit.get("after")) for unit in read] == [
        ("a.1", ["x", "1"], None),
        ("a.2", ["x", "2"], None),
        ("b.1", ["y"], ["a.1"]),
        ("b.2", ["y"], ["a.2"]),
        ("c.2", ["y"], ["b.2", "a.1"]),
        ("d", ["z", "{{index}}"], ["a.1", "a.2", "c.2", "b.1", "b.2"]),
    ]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        *(({key: 2}, repr(key)) for key in ("gpus", "nodes", "timeout")),
        *(({key: ["f"]}, repr(key)) for key in ("inputs", "outputs", "checkpoint")),
        *(({key: "f"}, repr(key)) for key in ("cwd", "stdin", "stdout", "stderr", "requirements", "rank")),
        ({"env": {"A": "b"}}, "'env'"),
        ({"rerun": False}, "'rerun'"),
        ({"after_any": ["0"]}, "'after_any'"),
        ({"attributes": {"Color": "red"}}, "'Color'"),
        ({"attributes": {"DaxId": "a b"}}, "DaxId"),
        ({"command": ["echo", "a\nb"]}, "newline"),
        ({"command": ["-x"]}, "program '-x'"),
        ({"command": "{{site.bin}}/x"}, "site.bin"),
        ({"command": "echo $PILOTAGE_INDEX", "array": "1"}, "PILOTAGE_INDEX"),
        ({"forward_files": {"a=b": "c"}}, "forward_files"),
        ({"name": "a b"}, "name with a blank"),
        ({"name": "0"}, "duplicate name"),
        ({"after": ["typo"]}, "'typo'"),
        ({"after": ["1"]}, "cycle"),
        ({"after_each": ["0"]}, "pairs arrays"),
    ],
)
def test_what_pmc_cannot_express_is_refused_by_name(keys, words):
    with pytest.raises(Invalid, match=f"^unit '.*': .*{words}"):
        dag_lines({"units": [{"command": "x"}, {"command": "x", **keys}]})


@pytest.mark.parametrize("keys", [{"max_failures": 1}, {"open": True}, {"binding": "early"}, {"pilots": [1]}])
def test_so_are_workload_keys(keys):
    with pytest.raises(Invalid, match=repr(*keys)):
        dag_lines({"units": [], **keys})


def test_too_many_edges_are_refused_before_they_are_made():
    units = [{"array": "1-3000", "command": "x"}, {"array": "1-3000", "command": "x", "after": ["0"]}]
    with pytest.raises(Invalid, match="more than 8,388,608 dependencies"):
        dag_lines({"units": units})


def minutes_for(seconds):
    return float(command_line(seconds, "a.dag").split()[2])


def test_the_margin_is_five_minutes():
    assert command_line(3600, "my a.dag") == "pegasus-mpi-cluster --max-wall-time 55 'my a.dag'"
    assert [minutes_for(seconds) for seconds in (660, 600, 60, 30)] == [6, 5, 0.5, 0.25]


@given(st.floats(1, 1e6), st.floats(0, 120))
def test_a_longer_job_never_gives_less_time_and_a_short_one_has_a_limit(seconds, more):
    assert 0 < minutes_for(seconds) <= minutes_for(seconds + more) < (seconds + more) / 60
