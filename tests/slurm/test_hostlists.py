import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchyard.model.errors import Code, RefusalError
from batchyard.model.hostlists import compress, expand

quick = settings(derandomize=True, deadline=None, max_examples=200, database=None)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("", ""),
        ("a,b c", "a b c"),
        ("lx[15,18,32-33],n[8]", "lx15 lx18 lx32 lx33 n8"),
        ("n[008-010]", "n008 n009 n010"),
        ("n[9-10]-ib", "n9-ib n10-ib"),
        ("r[0-1]_b[1-2]", "r0_b1 r0_b2 r1_b1 r1_b2"),
    ],
)
def test_expand(text, names):
    assert expand(text) == names.split()


@pytest.mark.parametrize(
    "text", ["n1", "n[1-3,7]", "n[008-010]", "n[9-11]", "login,n[2,1],gpu[01-02],n3", "n[1,02]"]
)
def test_compress_keeps_order_and_padding(text):
    assert compress(expand(text)) == text


@pytest.mark.parametrize("text", ["n[1-", "n1]", "n[]", "n[3-1]", "n[a]", "n[[1]]"])
def test_malformed_lists_are_refused(text):
    with pytest.raises(RefusalError):
        expand(text)


@pytest.mark.parametrize(
    "text", ["n[1-999999999999]", "a[1-999]b[1-999]c[1-999]", "[1]" * 999], ids=len
)
def test_huge_lists_are_refused_before_they_are_made(text):
    started = time.process_time()
    with pytest.raises(RefusalError) as refusal:
        expand(text)
    assert refusal.value.code is Code.OVER_CAP
    assert time.process_time() - started < 2


@quick
@given(st.lists(st.from_regex(r"[ab]{1,2}[019]{0,3}", fullmatch=True)))
def test_compress_then_expand_gives_the_same_names(names):
    assert expand(compress(names)) == names


@quick
@given(st.text("n019[]-, ", max_size=14))
def test_any_text_expands_or_is_refused(text):
    try:
        names = expand(text, cap=1000)
    except RefusalError:
        return
    assert len(names) <= 1000
    assert expand(compress(names)) == names
