from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchyard.model import indices
from batchyard.model.errors import RefusalError
from batchyard.model.references import Reference, parse_reference

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)
ids = st.integers(1, 10**12)
servers = st.sampled_from(["server", "node1", "a-b_c", "head.example.org"])


@quick
@given(ids, st.integers(0, 10**6), servers)
def test_every_dialects_spelling_names_the_same_job(id, index, server):
    whole = (f" {id} ", f"{id}.{server}", f"{server}.{id}", f"{id}[].{server}", f"{id}@{server}")
    assert {parse_reference(text) for text in whole} == {Reference(id)}
    one = (f"{id}_{index}", f"{id}.{index}", f"{id}[{index}].{server}", f"{server}.{id}.{index}")
    assert {parse_reference(text) for text in one} == {Reference(id, indices.single(index))}


@quick
@given(ids, st.sets(st.integers(0, 30), max_size=12))
def test_a_reference_reads_back_as_it_prints(id, members):
    reference = Reference(id, indices.gather(members))
    assert parse_reference(str(reference)) == reference


def test_an_arrays_throttle_is_passed_over():
    assert parse_reference("42_[1-9:2%3]") == Reference(42, ((1, 9, 2),))


@quick
@given(st.text("0123456789._[]-,:%@ab", max_size=14))
def test_any_text_is_read_or_refused(text):
    with suppress(RefusalError):
        assert str(parse_reference(text).job) in text


@pytest.mark.parametrize("text", ["", "job", "-1", "42_", "42_[3-1]", "42[3", "4 2", "9" * 5000])
def test_what_is_not_an_id_is_refused(text):
    with pytest.raises(RefusalError):
        parse_reference(text)
