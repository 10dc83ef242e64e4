from queues.bench import Bench, nodes_of

from batchyard.model.job import State
from batchyard.model.request import Checkpoint, Chunk, Spread

SCATTER = {"spread": Spread.SCATTER}
RACKS = "".join(
    f"nodes.node{number}.attributes.rack = '{rack}'\n" for number, rack in enumerate("abbba", 1)
)


def test_bound_nodes_and_partitions_keep_others_out():
    bench = Bench(
        """
        nodes = { node1.queue = "own", node2.partition = "p" }
        queues = { own = {}, part.partition = "p", lost.partition = "q" }
        """,
        nodes=3,
    )
    for queue, node in (("workq", "node3"), ("own", "node1"), ("part", "node2")):
        assert nodes_of(bench.submit(Chunk(cpus=4), queue=queue)) == [node]
        assert bench.submit(queue=queue).state is State.QUEUED
    assert "its queue has no nodes" in bench.why(bench.submit(queue="lost"))


def test_an_offline_node_and_a_stopped_scheduler_start_nothing():
    bench = Bench()
    running = bench.submit()
    bench.configure("nodes.node1.offline = true")
    job = bench.submit()
    assert bench.why(job) == "Job 2 waits because node1 is offline."
    bench.configure("scheduling.enabled = false")
    assert bench.why(job) == "Job 2 waits because scheduling is turned off."
    bench.configure("")
    assert [running.state, job.state] == [State.RUNNING] * 2


def test_a_job_waits_for_one_placement_set_and_takes_the_smallest():
    bench = Bench(RACKS + "queues.workq.placement_keys = ['rack']", nodes=5)
    first, second = (bench.submit(Chunk(2, 4), shape=SCATTER) for _ in range(2))
    assert (nodes_of(first), nodes_of(second)) == (["node1", "node5"], ["node2", "node3"])
    bench.finish(first)
    third = bench.submit(Chunk(3, 4), shape=SCATTER)
    assert third.state is State.QUEUED
    bench.finish(second)
    assert nodes_of(third) == ["node2", "node3", "node4"]


def test_a_job_too_large_for_any_set_spans_them_unless_that_is_off():
    shape = SCATTER | {"placement_key": "rack"}
    assert len(nodes_of(Bench(RACKS, nodes=5).submit(Chunk(4), shape=shape))) == 4
    bench = Bench(RACKS + "scheduling.span_sets = false", nodes=5)
    assert "largest placement set" in bench.why(bench.submit(Chunk(4), shape=shape))


def test_an_express_queue_checkpoints_what_it_cannot_suspend():
    bench = Bench("queues = { high.priority = 149, express.priority = 150 }")
    saver = bench.submit(Chunk(memory=10 * 2**30), checkpoint=Checkpoint(), rerun=False)
    run = saver.members[0].run
    bench.submit(Chunk(memory=10 * 2**30), queue="high")
    assert not run.stopping
    urgent = bench.submit(Chunk(memory=10 * 2**30), queue="express")
    assert (run.requeue, run.checkpoint) == (True, True)
    bench.finish(saver)
    assert (urgent.state, saver.state) == (State.RUNNING, State.QUEUED)
    assert bench.story(saver) == ["queued workq", "started workq", "requeued workq"]


def test_a_run_keeps_the_kill_delay_that_its_queue_had():
    bench = Bench("queues.workq.kill_delay = '3s'")
    early = bench.submit()
    bench.configure("")
    runs = [job.members[0].run for job in (early, bench.submit())]
    assert list(map(bench.engine.settings.kill_delay_of, runs)) == [3, 10]
