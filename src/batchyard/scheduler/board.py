"""Where lanes sleep, and which of them an event wakes.

A lane that was refused sleeps in the bucket of its cause. When resources come back, a pass merges
in order just the buckets whose size class fits the freed nodes, and those of the freed counters.
So it costs the lanes that could start, not the lanes that wait.
"""

from bisect import bisect_left, insort
from functools import reduce
from heapq import heapify, heappop, heappush, heapreplace
from itertools import islice

from batchyard.scheduler.cluster import Cluster, Node, Pool
from batchyard.scheduler.lanes import Bucket, Entry, Lane
from batchyard.scheduler.limits import Counter
from batchyard.scheduler.promises import Promises

FEW_NODES = 8


class Board:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._guards = cluster.layout.guards
        self._by_size: dict[tuple[int, ...], Bucket] = {}
        self.by_counter: dict[Pool, Bucket] = {}
        self._awake: list[Entry] = []
        self._cursors: list[tuple[Entry, Bucket]] = []
        self.freed: dict[Node, None] = {}
        """A lane that sleeps for its size can only fit by way of one of these."""
        self.freed_bits = 0
        self._freed_counters: dict[Pool, None] = {}
        self._start_over = False
        # The most of each resource that a freed node offers: to any member, and to one that ranks
        # after `_frontier` and would still be running at `_deadline`.
        self._ceiling = self._long_ceiling = 0
        self._deadline = 0.0
        self._frontier: Entry | None = None

    def wake(self, entry: Entry) -> None:
        heappush(self._awake, entry)

    def wake_pool(self, pool: Pool) -> None:
        if isinstance(pool, Node):
            if self._by_size and pool.bit & self._cluster.up:
                self.freed[pool] = None
                self.freed_bits |= pool.bit
                self._start_over = True
        elif pool in self.by_counter:
            self._freed_counters[pool] = None
            self._start_over = True

    def sleep(self, lane: Lane, entry: Entry, counter: Counter | None = None) -> None:
        if counter:
            bucket = self.by_counter.get(counter)
            if bucket is None:
                bucket = self.by_counter[counter] = Bucket((), counter)
        else:
            size_class = lane.kind.need.size_class
            bucket = self._by_size.get(size_class)
            if bucket is None:
                bucket = self._by_size[size_class] = Bucket(size_class)
        if lane.bucket is not bucket:
            self.take_out(lane, entry)
            lane.bucket = bucket
            insort(bucket.entries, entry)

    def take_out(self, lane: Lane, entry: Entry) -> None:
        if bucket := lane.bucket:
            lane.bucket = None
            position = bisect_left(bucket.entries, entry)
            del bucket.entries[position]
            if bucket.counter:
                if position == 0:  # Those behind it may have been leaving its tokens free.
                    self.wake_pool(bucket.counter)
                if not bucket.entries:
                    del self.by_counter[bucket.counter]
            elif not bucket.entries:
                del self._by_size[bucket.size_class]

    def next_candidate(self, now: float, promises: Promises) -> Entry | None:
        """The best woken lane that has not been offered in this pass."""
        if self._start_over:
            self._begin_pass(promises)
        awake, cursors = self._awake, self._cursors
        while awake or cursors:
            if not cursors or (awake and awake[0] < cursors[0][0]):
                entry = heappop(awake)
                if entry[-1].entry is entry:
                    return entry
                continue
            entry, bucket = cursors[0]
            # The search starts at the cursor itself, since there may be less room by now.
            position = bisect_left(bucket.entries, entry)
            found = self._search(bucket, position, now)
            if found is entry:
                if position + 1 < len(bucket.entries):
                    heapreplace(cursors, (bucket.entries[position + 1], bucket))
                else:
                    heappop(cursors)
                return entry
            if found:
                heapreplace(cursors, (found, bucket))
            else:
                heappop(cursors)
        if self.freed or self._freed_counters:
            self.forget_freed()
        return None

    def forget_freed(self) -> None:
        self.freed, self.freed_bits, self._freed_counters = {}, 0, {}

    def narrow(self, promises: Promises, by_promise: bool = False) -> None:
        """A start or a promise has left less on the freed nodes."""
        if self._cursors and (by_promise or len(self.freed) <= FEW_NODES):
            self._measure(promises)
        if self._cursors and not by_promise:
            ceiling, guards = self._ceiling, self._guards
            self._cursors = [
                cursor
                for cursor in self._cursors
                if cursor[1].counter or (ceiling - cursor[1].size_class[0]) & guards == guards
            ]
            heapify(self._cursors)

    def _begin_pass(self, promises: Promises) -> None:
        self._start_over = False
        self._measure(promises)
        ceiling, guards, freed = self._ceiling, self._guards, self.freed_bits
        buckets = [
            bucket
            for size_class, bucket in self._by_size.items()
            if (ceiling - size_class[0]) & guards == guards and size_class[1] & freed
        ]
        if self._freed_counters:
            buckets += filter(None, map(self.by_counter.get, self._freed_counters))
        self._cursors = [(bucket.entries[0], bucket) for bucket in buckets]
        heapify(self._cursors)

    def _measure(self, promises: Promises) -> None:
        greatest, claims = self._cluster.layout.greatest, promises.claims
        self._ceiling = reduce(greatest, [node.free for node in self.freed] or [self._guards])
        self._frontier = None
        if (
            claimed := [claims[node][0].start for node in self.freed if node in claims]
            if claims
            else None
        ):
            self._frontier, self._deadline = promises.frontier, max(claimed)
            just_after = self._deadline + 1e-6
            offers = [promises.usable(just_after, node) for node in self.freed]
            self._long_ceiling = reduce(greatest, offers)

    def _search(self, bucket: Bucket, position: int, now: float) -> Entry | None:
        """The first entry from there on that might start."""
        entries, cluster = bucket.entries, self._cluster
        if position == len(entries):
            return None
        if bucket.counter:
            return entries[position] if bucket.counter.left > 0 else None
        floor, nodes, cpus, node_count = bucket.size_class
        if cpus > cluster.free_cpus or not cluster.free_cpus:
            return None
        if node_count > 1 and cluster.count_with_room(nodes, floor) < node_count:
            return None
        guards, ceiling, frontier = self._guards, self._ceiling, self._frontier
        long_ceiling, window = self._long_ceiling, self._deadline - now + 1e-6
        for entry in islice(entries, position, None):
            lane = entry[-1]
            if (ceiling - lane.smallest) & guards == guards and (
                frontier is None
                or lane.kind.duration <= window
                or (long_ceiling - lane.smallest) & guards == guards
                or entry <= frontier
                or lane.resumes
            ):
                return entry
        return None
