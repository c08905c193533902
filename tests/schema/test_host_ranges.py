import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.schema.host_ranges import count_hosts, expand_hosts, fold_hosts


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("gpu[008-010,020]", "gpu008 gpu009 gpu010 gpu020"),
        ("n[9-11]", "n9 n10 n11"),
        ("r[1-2]n[01-02].dc", "r1n01.dc r1n02.dc r2n01.dc r2n02.dc"),
        ("a, b[1, 3];c\nd", "a b1 b3 c d"),
        ("a[1-2],a[2-3]", "a1 a2 a3"),
        ("", ""),
    ],
)
def test_ranges_expand_as_slurm_writes_them(text, names):
    assert expand_hosts(text) == names.split()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gpu[1-4", "do not pair up"),
        ("gpu[[1]]", "do not pair up"),
        ("gpu[a-c]", "not a range"),
        ("gpu[4-1]", "runs backwards"),
        ("a[0-9999]b[0-9999]", "more than 1,000,000"),
        ("a[0-999999999999999999]", "more than 1,000,000"),
    ],
)
def test_a_bad_range_is_refused_before_it_is_expanded(text, cause):
    with pytest.raises(ValueError, match=cause):
        expand_hosts(text)


@given(st.lists(st.tuples(st.integers(0, 120), st.integers(0, 9)), min_size=1, max_size=3))
def test_several_brackets_give_every_combination(spans):
    expected = [""]
    for first, more in spans:
        expected = [f"{name}n{n:03}" for name in expected for n in range(first, first + more + 1)]
    text = "".join(f"n[{first:03}-{first + more:03}]" for first, more in spans)

    assert (expand_hosts(text), count_hosts(text)) == (expected, len(expected))


def test_hosts_in_a_row_fold_into_a_range():
    names = ["gpu08", "gpu09", "gpu10", "gpu12", "login", "n9", "n10"]
    assert fold_hosts(names) == "gpu[08-10],gpu12,login,n[9-10]"


@given(st.lists(st.from_regex(r"[ab]?[019]{0,3}x?", fullmatch=True).filter(bool), unique=True))
def test_folded_hosts_expand_to_what_they_were(names):
    assert expand_hosts(fold_hosts(sorted(names))) == sorted(names)
