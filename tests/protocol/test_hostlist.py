import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilotage.protocol.hostlist import compress, expand, summarise
from tests.protocol.vectors import cases, label

# Flux guesses at these.
REFUSED_UNLIKE_FLUX = {"n[1-]", "n[+1]", "n[1x-3]", "n[99999999999999999999]", "a b", "a\tb"}
READ_UNLIKE_FLUX = {
    "n[1, 2]": ["n1", "n2"],  # Flux takes the space for padding
    "n[1 ,2]": ["n1", "n2"],
    "n[1-2][3-4]": ["n13", "n14", "n23", "n24"],  # as in Slurm
}
# Flux remembers where the bracket stood, which a list of names does not say.
WRITTEN_UNLIKE_FLUX = {"n0[1-3]": "n[01-03]", "n1[0-2]": "n[10-12]"}

host_lists = st.lists(
    st.tuples(
        st.sampled_from(["", "n", "gpu-", "r1n"]),
        st.text("0189", max_size=3) | st.text("09", min_size=18, max_size=21),
        st.sampled_from(["", "", "-ib", ".lan"]),
    )
    .map("".join)
    .filter(bool)
)


@pytest.mark.parametrize("case", cases("hostlist", "expand"), ids=label)
def test_reads_as_flux_does(case):
    text = case["input"]
    if text in READ_UNLIKE_FLUX:
        assert expand(text) == READ_UNLIKE_FLUX[text]
    elif not case["ok"] or text in REFUSED_UNLIKE_FLUX:
        with pytest.raises(ValueError):
            expand(text)
    else:
        hosts = expand(text)
        assert len(hosts) == case["count"]
        assert compress(hosts) == WRITTEN_UNLIKE_FLUX.get(text, case["encoded"])
        if "hosts" in case:
            assert hosts == case["hosts"]
        else:
            assert (hosts[0], hosts[-1]) == (case["first"], case["last"])


def test_writes_as_flux_does():
    for case in cases("hostlist", "compress"):
        assert compress(case["hosts"]) == case["encoded"]


@given(host_lists)
def test_round_trip_keeps_order_and_repeats(hosts):
    assert expand(compress(hosts)) == hosts


@given(host_lists)
def test_a_summary_names_each_host_once(hosts):
    assert sorted(expand(summarise(hosts))) == sorted(set(hosts))


def test_a_summary_sorts_by_number_and_folds_before_a_suffix():
    assert summarise(["n10.lan", "n9.lan", "a", "n8.lan", "n9.lan"]) == "a,n[8-10].lan"


@pytest.mark.parametrize("text", ["n[0-4000000000]", "r[0-9999]n[0-9999]", "n[3-1]", "n[1-2", "n[[1]]"])
def test_a_refusal_names_the_value(text):
    with pytest.raises(ValueError) as refusal:
        expand(text)
    assert text in str(refusal.value)
