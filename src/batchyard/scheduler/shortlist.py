"""On a large cluster, the few nodes on which a promise is planned.

Sweeping every running job would take tens of milliseconds. A promise on these nodes is as safe,
though not always the earliest; the member still starts sooner if room turns up elsewhere.
"""

from collections.abc import Container, Iterable
from itertools import islice

from batchyard.scheduler.cluster import Node, Pool
from batchyard.scheduler.lanes import Lane
from batchyard.scheduler.profile import Booking, Profile

_MOST_BOOKINGS_SWEPT = 1000
_FEWEST_NODES = 64
_SPARE_NODES = 3


def shortlist(
    profile: Profile, lane: Lane, claimed: Container[Pool]
) -> tuple[int, list[Booking]] | None:
    """The nodes, and the bookings that bear on them, by end. `None` if all can be considered."""
    cluster, need = profile.cluster, lane.kind.need
    if len(profile.bookings) <= _MOST_BOOKINGS_SWEPT or len(cluster.nodes) < _FEWEST_NODES:
        return None
    among = need.nodes & cluster.up
    per_node = next(cluster.each(among)).settings.cpus
    wanted = max(need.shape.fewest_nodes, -(-need.cpus // max(per_node, 1))) + _SPARE_NODES

    def first(nodes: Iterable[Node]) -> Iterable[Node]:
        return islice((node for node in nodes if node.bit & among and node not in claimed), wanted)

    # The nodes of its last promise are always among them, so that a promise never recedes.
    nodes = {
        *(node for node in lane.promised if node.bit & among),
        *first(node for _, _, node in profile.by_drain),
        *first(cluster.with_room(among, 0, emptiest_first=True)),
    }
    bookings = {each.serial: each for node in nodes for each in profile.on_node[node]}
    for counter, _ in lane.charges:
        held = map(profile.bookings.__getitem__, counter.holders)
        bookings.update((booking.serial, booking) for booking in held)
    return sum(node.bit for node in nodes), sorted(bookings.values())
