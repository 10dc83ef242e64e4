"""Drains and removal."""

import psutil
from hosts import process_of, start_waiting
from support import eventually


def test_drain_resume_and_remove(pair):
    head, one = pair
    head.run("batchyard", "nodes", "drain", "one", "--reason", "fan noise")
    assert "fan noise" in one.run("sinfo", "-R").stdout
    assert "one: drained: fan noise" in head.run("batchyard", "nodes").stdout
    held = head.client.submit(["true"], cwd=head.directory)
    assert (head.node_states()["one"], held.state) == ("offline", "queued")
    head.run("batchyard", "nodes", "resume", "one")
    assert held.wait(timeout=30).state == "completed"
    assert "did you mean one" in head.refusal("batchyard", "nodes", "drain", "onee")
    assert "--by" in head.refusal("batchyard", "nodes", "drain", "one", "--by", "soonish")

    head.run("batchyard", "nodes", "drain", "one", "--by", "1h")
    long, fits = (head.client.submit(["true"], cwd=head.directory, time=t) for t in ("2h", "10m"))
    assert (fits.wait(timeout=30).state, long.state) == ("completed", "queued")
    head.run("batchyard", "nodes", "resume", "one")
    assert long.wait(timeout=30).state == "completed"

    (movable, _), (fixed, pid) = (
        start_waiting(head, one, "a"),
        start_waiting(head, one, "b", "--no-requeue"),
    )
    head.run("batchyard", "nodes", "drain", "one", "--by", "1s")
    eventually(lambda: movable.state == "queued")
    eventually(lambda: "node one is due to go down" in fixed.output())
    assert "the drain of node one" in (one.files / f"slurm-{movable.id}.out").read_text()
    assert (fixed.state, head.node_states()["one"]) == ("running", "offline")

    assert "1 job running" in head.refusal("batchyard", "nodes", "remove", "one")
    assert "own host" in head.refusal("batchyard", "nodes", "remove", "head")
    head.run("batchyard", "nodes", "remove", "one", "--force")
    assert (fixed.state, list(head.node_states())) == ("lost", ["head"])
    eventually(lambda: not psutil.pid_exists(pid) and one.agent_pid is None)
    assert "was removed" in one.refusal("batchyard", "up")
    one.join(head)
    process_of(one, "a", 1)
