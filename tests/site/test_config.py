import pytest

from pilotage.formats import BadFile
from pilotage.site.config import read_config

SAME = {
    "toml": 'setup = "module load gromacs"\nwalltime = "2h"\nhosts = "n[1-2]"\n\n[values]\ngmx = "gmx_mpi"\n',
    "yaml": "setup:\n  - module load gromacs\nwalltime: 2h\nhosts: [n1, n2]\nvalues:\n  gmx: gmx_mpi\n",
    "json": """{"setup": ["module load gromacs"], "walltime": 7200,
        "hosts": "n1,n2", "values": {"gmx": "gmx_mpi"}}""",
}


@pytest.mark.parametrize("suffix", SAME)
def test_every_format_reads_alike_even_with_a_mark_and_crlf(tmp_path, suffix):
    (path := tmp_path / f"site.{suffix}").write_bytes(SAME[suffix].replace("\n", "\r\n").encode("utf-8-sig"))
    config = read_config(path)
    assert (config.setup, config.hosts) == (["module load gromacs"], ["n1", "n2"])
    description = config.description("ssh")
    assert (description["defaults"], description["values"]) == ({"walltime": 7200}, {"gmx": "gmx_mpi"})


def test_a_relative_scratch_is_beside_the_file(tmp_path):
    (path := tmp_path / "site.toml").write_text('scratch = "work"')
    assert read_config(path).scratch == str(tmp_path / "work")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("max_pilot = 3", "unknown key 'max_pilot' (did you mean 'max_pilots'?)"),
        ("cores = 0", "cores: input should be greater than or equal to 1"),
        ('walltime = "soon"', "'soon' is not a time"),
        ('hosts = "n[2-"', "hosts: "),
        ('url = "login1:8460"', "must look like https://HOST:PORT"),
        ('queue = "a\\nb"', "control character"),
        ("agent = []", "agent: "),
        ("cores = ", ""),
    ],
)
def test_a_bad_config_is_refused_at_its_line(tmp_path, line, cause):
    (path := tmp_path / "site.toml").write_text(f"nodes = 2\n{line}\n")
    with pytest.raises(BadFile) as refusal:
        read_config(path)
    assert str(refusal.value).startswith(f"{path}:2: ")
    assert cause in str(refusal.value)


def test_yaml_takes_numbers(tmp_path):
    (path := tmp_path / "site.yaml").write_text("max_pilots: 3\npoll_interval: 2.5\naccount: 007")
    config = read_config(path)
    assert (config.max_pilots, config.poll_interval, config.account) == (3, 2.5, "007")
