"""All that the obvious scheduler is told by the real one, in the obvious one's terms."""

from engine.obvious import FOREVER, Memory, Use


def memory(scheduler, leaving_by):
    found = Memory(leaving_by=leaving_by)
    for promise in scheduler.promises.promises:
        end = promise.start + (promise.member.demand.time_limit or FOREVER)
        held = amounts(scheduler, promise.holdings)
        found.standing.append(Use(promise.start, end, held, promise.member))
    for key, lane in scheduler.waiting.lanes.items():
        if lane.made_room:
            found.preemptors.add(lane.head)
        if lane.promised:
            found.promised.add(key)
        if lane.bucket and lane.bucket.counter:
            found.waits_for[key] = _key(lane.bucket.counter)
    if not _goes_by_submission(scheduler):
        found.places = _places(scheduler.waiting)
    return found


def amounts(scheduler, holdings):
    """Of a placement or a promise."""
    layout, found = scheduler.cluster.layout, {}
    for pool, packed, *_ in holdings:
        if pool.bit:
            keys = ((pool.name, name) for name in ("cpus", "memory", *layout.resources))
            found.update(zip(keys, layout.unpack(packed), strict=True))
        else:
            found[_key(pool)] = packed
    return found


def _goes_by_submission(scheduler):
    policy, lanes = scheduler.settings.scheduling, scheduler.waiting.lanes.values()
    has_priorities = any(lane.kind.demand.priority for lane in lanes)
    return not (policy.short_first or policy.fair_share or policy.wide_first or has_priorities)


def _places(waiting):
    """Within a queue's priority, which the obvious scheduler works out for itself."""
    places = {}
    for lane in waiting.lanes.values():
        if entry := lane.entry:
            place = entry[1:-2]
            for member in lane.members[lane.first :]:
                if member is not lane.head:
                    place = max(place, waiting.order.entry(lane, member)[1:-2])
                places[member] = place, member.job, member.index
    return places


def _key(counter):
    name = counter.template or counter.name
    return name, counter.name[len(name) + 1 :]
