from typing import get_args

from hypothesis import given, settings
from hypothesis import strategies as st

from batchyard.model import templates

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
fields = st.sampled_from(get_args(templates.Field))
# Words that look like gaps, or like other systems' escapes, must pass through as they are.
literals = st.sampled_from([b"", b"job", b"%j", b"{name}", b"index:3", b"/", b"\xff\xfe"])
parts = st.lists(literals | st.tuples(fields, st.integers(0, 12)), max_size=6)
values = st.dictionaries(fields, st.text("0123456789abcé_", max_size=5))


def written(parts):
    return b"".join(
        part if isinstance(part, bytes) else templates.gap(*part).encode() for part in parts
    )


@quick
@given(parts, values, values)
def test_filling_replaces_just_the_gaps_that_have_a_value(parts, first, second):
    def filled(known):
        return written(
            known[part[0]].rjust(part[1], "0").encode()
            if isinstance(part, tuple) and part[0] in known
            else part
            for part in parts
        )

    partly = templates.fill(written(parts), first)
    assert partly == filled(first)
    assert templates.fill(partly, second) == filled(second | first)


@quick
@given(st.lists(st.sampled_from([b"\0", b"job", b":", b"9", b"\xff", b"\xb2"])).map(b"".join))
def test_any_bytes_can_be_filled_and_shown(template):
    assert len(templates.fill(template, {"job": "1"})) <= 100 * (len(template) + 1)
    assert "\0" not in templates.readable(template)


def test_gaps_are_shown_in_braces():
    template = written([b"out-", ("job", 0), b".", ("index", 3)])
    assert templates.readable(template) == "out-{job}.{index:3}"
