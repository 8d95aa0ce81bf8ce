import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilotage.formats import BadFile, WorkloadFile, pmc_file, read
from pilotage.formats.errors import Malformed
from pilotage.protocol.problems import Invalid

SAMPLES = Path(__file__).parents[3] / "shared/samples"
CASES = json.loads((Path(__file__).parents[1] / "vectors/pmc.json").read_text())["cases"]
KINDER = {"byte order mark", "unit suffix ignored", "self edge", "cycle"}


def as_pmc_sees(workload):
    tasks = {
        unit["name"]: {
            "argv": unit["command"],
            "memory": unit.get("memory", 0),
            "cpus": unit.get("cores", 1),
            "tries": unit.get("retries", 0) + 1,
            "priority": unit.get("priority", 0),
            "pegasus_id": unit.get("attributes", {}).get("PegasusId", ""),
            "pipe_forwards": unit.get("forward_pipes", {}),
            "file_forwards": unit.get("forward_files", {}),
            "children": [],
        }
        for unit in workload["units"]
    }
    for unit in sorted(workload["units"], key=lambda unit: unit["name"]):
        for parent in unit.get("after", ()):
            tasks[parent]["children"].append(unit["name"])
    return tasks


def tidied(tasks):
    return {name: task | {"children": sorted(set(task["children"]))} for name, task in tasks.items()}


@pytest.mark.parametrize("case", [c for c in CASES if c["name"] not in KINDER], ids=lambda c: c["name"])
def test_agrees_with_pmcs_parser(case):
    if case["pmc"]["ok"]:
        assert as_pmc_sees(pmc_file.parse(case["text"])) == tidied(case["pmc"]["tasks"])
    else:
        with pytest.raises(Malformed) as refusal:
            pmc_file.parse(case["text"])
        assert refusal.value.line


@pytest.mark.parametrize("folder", ["pmc", "pmc-suite"])
def test_agrees_on_real_files(folder):
    if not (SAMPLES / folder).is_dir():
        pytest.skip(f"needs ../shared/samples/{folder}")
    index = json.loads((SAMPLES / folder / "index.json").read_text())
    for name, known in index.get("files", index).items():
        tasks = as_pmc_sees(read(SAMPLES / folder / name))
        assert len(tasks) == known["tasks"], name
        assert sum(len(task["children"]) for task in tasks.values()) == known["edges"], name
        if known.get("parsed"):
            assert tasks == tidied(known["parsed"]), name


def split_by_character(text):
    words, word, in_quotes, characters = [], "", False, iter(text)
    for character in characters:
        if character == "\\":
            word += next(characters, "\\")
        elif character in "'\"":
            if in_quotes:
                words, word = [*words, word], ""
            in_quotes = not in_quotes
        elif character in " \t\r" and not in_quotes:
            words, word = [*words, word] if word else words, ""
        else:
            word += character
    return [*words, word] if word else words


@given(st.text("ab \t\r\\'\"\xa0\x0c", max_size=20))
def test_splits_as_a_scan_of_each_character_does(text):
    assert pmc_file.split(text) == split_by_character(text)


def test_is_kinder_than_pmc(tmp_path):
    (path := tmp_path / "a.dag").write_bytes(b"\xef\xbb\xbfEDGE a b\r\nTASK b -c 0 -m 5MB x\r\nTASK a -t 0 y")
    assert read(path)["units"] == [
        {"name": "b", "command": ["x"], "cores": 1, "memory": 5, "after": ["a"]},
        {"name": "a", "command": ["y"], "retries": 0},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nTASK a -m 2G x", ":2: task 'a': PMC would read -m '2G' as 2 MB"),
        ("TASK a x\nTASK b x\nEDGE b a\nEDGE a b\n#", ":4: the dependencies form a cycle: a -> b -> a"),
        ("TASK a x\nEDGE a a", ":2: the dependencies form a cycle: a -> a"),
        ("EDGE a b\nTASK a x", ":1: there is no task 'b'"),
        ("TASK a x\rTASK b x\r", ":1: a line ends in CR alone"),
        ("TASK a x\nTASK b \0", ":2: it holds a NUL"),
        ("TASK a -c 1e999 x", ":1: task 'a': -c takes a number from 0 to 65,536"),
        ("TASK a '' x", ":1: task 'a': it names no program"),
        ("#\n" * 2**20 + "oops", ":1048577: a line starts with TASK"),
    ],
    ids=lambda value: ascii(value[-20:]),
)
def test_errors_give_the_line_and_the_cause(tmp_path, text, message):
    (path := tmp_path / "a.dag").write_text(text)
    with pytest.raises(BadFile) as refusal:
        read(path)
    assert str(refusal.value).startswith(f"{path}{message}")


@pytest.mark.parametrize("name", ["merge_0.in", "A.DAG", "tasks", "tasks.txt"])
def test_a_dag_is_known_by_its_name_or_its_content(tmp_path, name):
    (path := tmp_path / name).write_text("# two\nTASK a x\n\nTASK a/b:c#1 y\n")
    file = WorkloadFile.read(path)
    assert [unit["name"] for unit in file.workload["units"]] == ["a", "a/b:c#1"]
    assert str(file.blame(Invalid("unit 'a/b:c#1': no"))) == f"{path}:4: unit 'a/b:c#1': no"
