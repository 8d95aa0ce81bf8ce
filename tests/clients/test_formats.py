import codecs

import pytest

from pilotage.formats import BadFile, read

UNITS = [{"name": "a", "command": ["echo", "1"], "cores": 2}, {"command": "true", "after": ["a"]}]
SAME = {
    "json": '{"units": [\n\t{"name": "a", "command": ["echo", "1"], "cores": 2},\n'
    '\t{"command": "true", "after": ["a"]}]}',
    "toml": '[[units]]\nname = "a"\ncommand = ["echo", "1"]\ncores = 2\n'
    '[[units]]\ncommand = "true"\nafter = ["a"]',
    "yaml": "units:\n- name: a\n  command: [echo, 1]\n  cores: 2\n- command: true\n  after: [a]",
}
BOMB = "a0: &a0 [[]]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.fixture
def reading(tmp_path):
    def read_text(suffix, text):
        path = tmp_path / f"w.{suffix}"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(path)

    return read_text


@pytest.mark.parametrize("suffix", SAME)
def test_the_formats_agree_also_as_windows_saves_them(reading, suffix):
    windows = codecs.BOM_UTF8 + SAME[suffix].replace("\n", "\r\n\r\n").encode()
    assert reading(suffix, SAME[suffix]) == reading(suffix, windows) == {"name": "w", "units": UNITS}


def test_yaml_keeps_what_was_written(reading):
    text = """units:
    - &first {name: 1, command: [x, 007, 1.10, no, null], timeout: "1:30:00", env: {N: 010, E: }, rerun: no}
    - <<: *first
      name: 2024-01-01
      array: 7
      timeout: 1:30:00
      cores: 010
    """
    first, second = reading("yaml", text)["units"]
    assert first == {
        "name": "1",
        "command": ["x", "007", "1.10", "no", "null"],
        "timeout": 5400,
        "env": {"N": "010", "E": ""},
        "rerun": False,
    }
    assert second == first | {"name": "2024-01-01", "array": "7", "cores": 10}


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("yaml", SAME["yaml"].replace("cores", "core"), r":4: unit 'a': unknown key 'core' .*'cores'"),
        ("toml", SAME["toml"].replace("= 2", "= 0"), ":4: unit 'a': cores: .* not 0"),
        ("json", SAME["json"].replace('["a"]', "5"), ":3: unit 1: after"),
        ("yaml", "units:\n- name: a\n", ":2: unit 'a': command is missing"),
        ("yaml", "units:\n- command: x\n  stdout: null", ":3: unit 0: stdout"),
        ("yaml", "units:\n- name: a\n  name: b", ":3: unit 'a': duplicate key 'name'"),
        ("json", '{"units": [],\n"units": []}', ":2: duplicate key 'units'"),
        ("toml", 'name = "a"\nname = "b"\n', ":2: .*duplicate key"),
        ("json", '{\n"units": [,]}', ":2: not valid JSON"),
        ("yaml", "units:\n\t- command: x", r":2: not valid YAML.* near '\\t- command"),
        ("yaml", "name: a\nopen:\xa0yes\nunits: []", r":2: not valid YAML.* near 'open:\\xa0yes'"),
        ("toml", "name =\xa0'x'", r":1: not valid TOML.* near .*\\xa0"),
        ("yaml", "units:\n- command: x\n  cores: 1.5", ":3: unit 0: cores: .* not '1.5'"),
        ("json", '{"units": [{"command": "x", "cores": true}]}', "cores: .* not True"),
        ("yaml", "units:\n- command: {{index}}", ":2: .* in quotes"),
        ("yaml", "units: []\n---\nunits: []", ":3: .*second document"),
        ("yaml", "units: !!python/name:os.getcwd", ":1: .*tag"),
        ("yaml", "units: &a [*a]", ":1: no anchor 'a'"),
        ("yaml", BOMB, "aliases written out"),
        ("yaml", "[" * 99 + "]" * 99, "too deeply"),
        ("json", "[" * 50_000, "recursion"),
        ("yaml", b"units:\n- name: \xe9", ":2: it is not UTF-8"),
        ("yaml", "- command: x", "a mapping with the key 'units'"),
        ("yaml", "\n", "it is empty"),
        ("toml", 'name = "x"', "no units"),
        ("txt", "x", r"ends in one of \.json"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_give_the_line_the_unit_and_the_cause(reading, suffix, text, message):
    with pytest.raises(BadFile, match=message):
        reading(suffix, text)


def test_yaml_attributes_without_quotes_are_numbers_and_flags(reading):
    attributes = "{N: 5, R: -1.5, B: true, Q: '5', Z: 007, L: [1, x], FileSizes: {1: 2}}"
    [unit] = reading("yaml", f"units:\n- command: x\n  nodes: 2\n  attributes: {attributes}")["units"]
    typed = {"N": 5, "R": -1.5, "B": True, "Q": "5", "Z": "007", "L": [1, "x"], "FileSizes": {"1": 2}}
    assert (unit["nodes"], unit["attributes"]) == (2, typed)


def test_yaml_reads_a_number_or_a_flag_wherever_one_is_wanted(reading):
    workload = reading("yaml", "pilots: [3, 4]\nopen: True\nmax_failures: 2")
    assert workload == {"name": "w", "pilots": [3, 4], "open": True, "max_failures": 2}
