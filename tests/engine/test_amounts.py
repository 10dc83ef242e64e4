"""Amounts packed into one integer, against lists of counts."""

from hypothesis import given, settings
from hypothesis import strategies as st

from batchyard.model import caps
from batchyard.scheduler import amounts

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
LAYOUT = amounts.Layout(["gpu", "disk", "gpu"])
count = st.integers(0, 4) | st.sampled_from([caps.AMOUNT - 1, caps.AMOUNT]) | st.integers(0, 2**40)
counts = st.lists(count, min_size=4, max_size=4)


def free(capacity, used):
    return LAYOUT.guards + LAYOUT.pack(capacity) - LAYOUT.pack(used)


def test_the_fields_are_cpus_memory_and_then_known_resources():
    assert LAYOUT.counts(1, 2, [("gpu", 3), ("unknown", 9)]) == [1, 2, 0, 3]


@quick
@given(counts, counts, counts)
def test_each_field_is_added_and_compared_by_itself(capacity, used, wanted):
    left = [have - taken for have, taken in zip(capacity, used, strict=True)]
    assert LAYOUT.unpack(LAYOUT.pack(used) + LAYOUT.pack(wanted)) == [
        *map(int.__add__, used, wanted)
    ]
    assert LAYOUT.unpack_free(free(capacity, used)) == left
    assert amounts.first_count(free(capacity, used)) == left[0]
    fits = all(map(int.__le__, wanted, left))
    assert LAYOUT.fits(LAYOUT.pack(wanted), free(capacity, used)) == fits
    assert LAYOUT.fits(LAYOUT.pack(used), free(used, [0] * 4))


@quick
@given(counts, counts, counts, counts)
def test_least_goes_field_by_field_even_below_zero(capacity, used, other_capacity, other_used):
    one, other = free(capacity, used), free(other_capacity, other_used)
    least = map(min, LAYOUT.unpack_free(one), LAYOUT.unpack_free(other))
    assert LAYOUT.unpack_free(LAYOUT.least(one, other)) == list(least)


@quick
@given(counts, st.integers(0, 3), st.integers(caps.AMOUNT + 1, 2**100))
def test_a_huge_amount_never_fits_and_spoils_no_neighbour(wanted, position, huge):
    packed = LAYOUT.pack([*wanted[:position], huge, *wanted[position + 1 :]])
    assert not LAYOUT.fits(packed, free([caps.AMOUNT] * 4, [0] * 4))
    unpacked = LAYOUT.unpack(packed)
    del unpacked[position], wanted[position]
    assert unpacked == wanted


def test_tiers_rise_by_one_at_each_count_with_two_leading_bits():
    floors = sorted({bits << shift for bits in range(4) for shift in range(12)})
    for number in range(-3, 4096):
        assert amounts.tier(number) == sum(floor <= number for floor in floors[1:])


def test_round_down_gives_a_power_of_two():
    assert [*map(amounts.round_down, range(10))] == [0, 1, 2, 2, 4, 4, 4, 4, 8, 8]
