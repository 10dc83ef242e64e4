from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchyard.model import caps
from batchyard.model.errors import RefusalError
from batchyard.model.quantities import (
    format_duration,
    format_size,
    parse_count,
    parse_duration,
    parse_size,
)

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@quick
@given(
    st.integers(0, 4000), st.integers(1, 5), st.sampled_from(["", "B", "iB", "b"]), st.booleans()
)
def test_a_size_is_its_number_times_a_power_of_1024(number, power, ending, lower):
    text = f"{number}{'BKMGTP'[power]}{ending}"
    assert parse_size(text.lower() if lower else text) == number * 1024**power


@quick
@given(st.integers(0, 2**53))
def test_a_size_in_bytes_is_exact_and_its_short_form_is_near(size):
    assert parse_size(f"{size}B") == size
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.05)


@quick
@given(st.integers(0, 9999), st.integers(0, 23), st.integers(0, 59), st.integers(0, 59))
def test_every_spelling_of_a_duration_agrees(days, hours, minutes, seconds):
    total = days * 86400 + hours * 3600 + minutes * 60 + seconds
    spellings = (
        f"{days}d{hours}h{minutes}m{seconds}s",
        f" {days}D {hours}H {minutes}min {seconds}S ",
        f"{days}-{hours:02}:{minutes:02}:{seconds:02}",
        f"{days * 24 + hours}:{minutes}:{seconds}",
        f"{total // 60}:{seconds}",
        format_duration(total),
    )
    assert {parse_duration(text) for text in spellings} == {total}


def test_fractions():
    assert (parse_size("1.5G"), parse_size("0.1K")) == (3 * 2**29, 102)
    assert (parse_duration("1.5h"), parse_duration("0.5w")) == (5400, 302400)


@quick
@given(st.text("0123456789.:- kKmMgGbBidhsw٣²\n", max_size=12))
def test_any_text_is_read_or_refused(text):
    for parse in (parse_count, parse_size, parse_duration):
        with suppress(RefusalError):
            assert 0 <= parse(text) <= caps.AMOUNT


@pytest.mark.parametrize(
    ("parse", "texts"),
    [
        (parse_count, ["", "-1", "1.0", "1e3", "²", "9" * 19, "9" * 5000]),
        (parse_size, ["", "512", "G", "-1G", "1X", "1e3M", "5000P", "9" * 5000 + "G"]),
        (parse_duration, ["", "30", "h", "-1h", "1y", "1:2:3:4", "40000d", "9" * 5000 + "s"]),
    ],
)
def test_what_is_unclear_or_past_a_cap_is_refused(parse, texts):
    for text in texts:
        with pytest.raises(RefusalError):
            parse(text)
