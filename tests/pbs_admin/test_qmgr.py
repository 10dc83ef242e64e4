import json
import os
import pty
import subprocess
import time
from contextlib import suppress
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import eventually

from batchyard.client.drafts import Rehearsal
from batchyard.dialects.pbs.admin import language
from batchyard.dialects.pbs.admin.listing import Listing
from batchyard.dialects.pbs.admin.site import ATTRIBUTES, Site
from batchyard.model.errors import RefusalError

REFUSED = {
    "set queue nowhere enabled = t": (170, "Unknown queue"),
    "set queue q Priority = 5, enabeld = t": (154, "Undefined attribute "),
    "set queue q comment = new, Priority = 1024": (166, "Illegal attribute or resource value"),
    "set queue q enabled = yes": (166, "Illegal attribute or resource value"),
    "set queue q kill_delay = 1:30": (166, "Illegal attribute or resource value"),
    "set queue q backfill_depth = -1": (166, "Illegal attribute or resource value"),
    "set queue q require_cred = aes": (166, "Illegal attribute or resource value"),
    "set queue q max_run = [u:ann=-1]": (166, "Illegal attribute or resource value"),
    "set queue q max_run = [o:ann=1]": (166, "Illegal attribute or resource value"),
    "set queue q resources_max.waltime = 5": (187, "Unknown resource"),
    "set queue q total_jobs = 1": (155, "Cannot set attribute, read only"),
    'set queue q acl_users = "ann,ann"': (207, "Duplicate entry in list "),
    "set queue q route_lifetime = 5": (178, "Warning: type of queue q incompatible with attribute"),
    "set queue q queue_type = route": (182, "Cannot enable queue, incomplete definition"),
    "set queue q max_run = [u:a=1], max_running = 1": (37, "Cannot mix old and new style"),
    "create queue q": (177, "Queue already exists"),
    "create queue new queue_type = neither": (166, "Illegal attribute or resource value"),
    "create resource ncpus": (207, "Duplicate entry in list "),
    "create resource new type = long, flag = n": (166, "Illegal attribute or resource value"),
    "set server managers = ann": (160, "Access from host not allowed, or unknown host"),
    "set server default_queue = nowhere": (170, "Unknown queue"),
    "set server query_other_jobs = false": (181, "No support for requested service"),
    "set node nowhere state = offline": (214, "Unknown node "),
    "create hook check": (181, "No support for requested service"),
}


def test_a_refused_directive_says_what_pbs_says_and_changes_nothing(pbs):
    before = pbs.qmgr("print server")
    for directive, (status, text) in REFUSED.items():
        returned, said = pbs.refusal("qmgr", "-c", directive)
        _, kind, name, *_ = directive.split()
        first, second, *_ = said.splitlines()
        assert returned == status, said
        assert first.startswith(f"qmgr obj={'' if kind == 'server' else name} svr=default: {text}")
        assert int(second.removeprefix("qmgr: Error (")[:5]) % 256 == status
    status, said = pbs.refusal("qmgr", "-c", "create queue sixteen_letters_")
    assert (status, said.splitlines()[0]) == (180, "qmgr: Error (15028) returned from server")
    assert pbs.qmgr("print server") == before


def test_faults_of_syntax_and_the_options(pbs):
    def qmgr(*options, input=""):
        result = pbs.run("qmgr", *options, input=input, check=False)
        return result.returncode, result.stderr

    assert qmgr("-c", "frob queue") == (1, "qmgr: Illegal operation: frob\n")
    assert qmgr("-c", "set thing") == (2, "qmgr: Illegal object type: thing.\n")
    unquoted = "set queue q acl_users = a,b"
    assert qmgr("-c", unquoted) == (4, f"qmgr: Syntax error\n{unquoted}\n{'':27}^\n")
    assert qmgr("-c", "s q q comment = a&b")[0] == qmgr("-c", "s q q comment=a; l s")[0] == 4
    assert qmgr("-c", "set queue enabled = t") == (0, "No Active Queues, nothing done.\n")
    assert qmgr("-z", "-c", "list queue nowhere") == (1, "")
    assert qmgr("-c", "list server", "elsewhere")[0] == 3
    assert qmgr("-n", input="delete queue q") == (0, "")
    assert qmgr("-a", input="s q q Priority=1\ns q q Priority=x\ns q q Priority=3")[0] == 2
    assert qmgr(input="s q q Priority=x\ns q q Priority+=6")[0] == 0
    assert pbs.queue()["Priority"] == 7
    echoed = pbs.run("qmgr", "-e", input="s q q Priority-=2\nquit\nd q q").stdout
    assert echoed == "Max open servers: 49\ns q q Priority-=2\nquit\n"
    assert pbs.queue()["Priority"] == 5


def test_standard_input_with_abbreviations_comments_and_active_objects(pbs):
    listed = pbs.qmgr(
        "\ufeff# a comment\r",
        "c q a,b QUEUE_TYPE=e ; a q a,b # another\r",
        "s q\tcomment = 'one; #2', \\\r",
        "   resources_max.mem=2048MB, resources_max.cput = 90",
        "u q b@svr resources_max",
        "u q resources_max.mem",
        "l q comment, resources_max",
    )
    assert listed == (
        "Queue a\n    resources_max.cput = 00:01:30\n    comment = one; #2\n\n"
        "Queue b\n    comment = one; #2\n\n"
    )
    assert pbs.qmgr("list queue @default queue_type").count("Execution") == 4
    assert pbs.qmgr("list server default_queue") == "Server svr\n    default_queue = workq\n\n"


def test_on_a_terminal_each_line_takes_effect_at_once(cluster, pbs):
    ours, theirs = pty.openpty()
    options = {"stdin": theirs, "stdout": subprocess.PIPE, "env": cluster.environment}
    with open(ours, "wb", 0) as keyboard, subprocess.Popen(["qmgr"], **options) as qmgr:
        os.close(theirs)
        try:
            keyboard.write(b"set queue q \\\nPriority = 4\n")
            eventually(lambda: pbs.queue().get("Priority") == 4, timeout=5)
        finally:
            keyboard.write(b"quit\n")
        assert qmgr.communicate(timeout=5)[0].count(b"Qmgr: ") == 2


@pytest.mark.parametrize(
    "piece", ["[", "[u:a=1],", " ", '"', "a-", "a=1,", "#", "\\\n", "[ ", "a+"]
)
def test_a_long_directive_takes_little_time(piece):
    began = time.process_time()
    for start in ("s q workq ", "s q workq max_run=", "s q workq max_run='", "s s acl_hosts='"):
        for statement in language.statements(start + piece * 20_000 + "'"):
            with suppress(RefusalError):
                verb, kind, _, assignments = language.parse(statement.text)
                Site(Rehearsal()).change(verb, kind, "workq", assignments)
    assert time.process_time() - began < 3


def test_the_grammar_of_limits(pbs):
    def after(assignment):
        pbs.set(assignment)
        return pbs.queue().get("max_run")

    entries = """max_run = '[ u:bill =3], [o:PBS_ALL = 5],[g:"a b"=1]'"""
    assert after(entries) == "[o:PBS_ALL=5],[u:bill=3],[g:'a b'=1]"
    assert after("max_run += [u:bill=4]") == "[o:PBS_ALL=5],[u:bill=4],[g:'a b'=1]"
    assert after('max_run -= "[u:bill=3], [o:PBS_ALL]"') == "[u:bill=4],[g:'a b'=1]"
    assert after("max_run = [p:x=1]") == "[p:x=1]"
    assert pbs.refusal("qmgr", "-c", "set server max_user_run = 1")[0] == 37
    assert after("max_run -= [p:x=1]") is None
    pbs.qmgr("set server max_user_run = 1")
    assert pbs.refusal("qmgr", "-c", "set queue q max_queued_res.mem = 1gb")[0] == 37


def test_a_queue_with_jobs_stays_and_a_deleted_one_takes_its_limits_along(pbs):
    pbs.set("max_queued = [u:PBS_GENERIC=1]")
    pbs.qsub("-h")
    assert pbs.refusal("qmgr", "-c", "delete queue q")[0] == 179
    pbs.clear()
    pbs.qmgr("delete queue q")
    pbs.create("q")
    assert pbs.states(pbs.qsub("-h"), pbs.qsub("-h")) == "HH"


def test_the_server_and_the_scheduler_can_be_stopped_and_tuned(pbs):
    pbs.qmgr("set server scheduling = false, default_queue = q, next_job_number = 5000")
    job = pbs.qsub("-l", "select=4:ncpus=2", queue="@svr")
    assert (job, pbs.job(job)["queue"], pbs.states(job)) == ("5000.svr", "q", "Q")
    assert pbs.run("qstat", "-B").stdout.endswith(" Idle\n")
    pbs.qmgr("set sched scheduling = true, preempt_queue_prio = 10, preempt_order = R")
    pbs.await_states("R", job)
    pbs.create("express", "Priority = 10")
    pbs.await_states("QR", job, pbs.qsub(queue="express"))
    assert "set sched preempt_order = R\n" in pbs.qmgr("print sched")
    pbs.qmgr("unset sched preempt_queue_prio, preempt_order")


def test_qstat_shows_what_qmgr_set(pbs):
    pbs.set("resources_max.mem=2gb, resources_max.walltime=3600, resources_max.nodect=4")
    pbs.set("max_running = 7", "started = false")
    pbs.qsub()
    assert pbs.run("qstat", "-q", "q").stdout.splitlines()[5] == (
        "q                   2gb    --    01:00:00    4     0     1    7   E S"
    )
    assert pbs.run("qstat", "-Q", "q").stdout.splitlines()[2] == (
        "q                    7     1 yes  no     1     0     0     0     0     0 Exe*"
    )


def test_pbsnodes_shows_use_and_takes_nodes_out_of_service(pbs):
    def pbsnodes(*options):
        return pbs.run("pbsnodes", *options).stdout

    job = pbs.qsub("-l", "select=1:ncpus=2:mem=1gb:host=node1")
    assert "     state = job-busy\n" in (long := pbsnodes("node1"))
    assert f"     jobs = {job}/0, {job}/1\n" in long
    assert "     resources_assigned.mem = 1048576kb\n" in long
    assert pbsnodes("-aSj").splitlines()[3] == (
        "node1           job-busy             1     1      0      3gb/4gb     0/2     0/0     0/0 "
        + job.partition(".")[0]
    )
    pbsnodes("-o", "-C", "new fan", "node2", "node3", "node4")
    assert pbsnodes("-l").splitlines()[0] == "node2                offline new fan"
    waiting = pbs.qsub()
    assert pbs.states(waiting) == "Q"
    pbsnodes("-r", "node3")
    assert pbs.hosts(waiting) == {"node3"}
    nodes = json.loads(pbsnodes("-av", "-F", "json"))["nodes"]
    assert (nodes["node1"]["jobs"], nodes["node2"]["resources_assigned"]) == ([job], {})
    assert "|state=offline|" in pbsnodes("-F", "dsv", "node4")
    assert pbs.refusal("pbsnodes", "nowhere") == (1, "Node: nowhere,  Error: Unknown node \n")
    assert pbs.refusal("pbsnodes", "-x")[0] == pbs.refusal("pbsnodes")[0] == 2


def test_pbsnodes_under_torque(pbs):
    pbs.qmgr("set server flavor = torque", "set node node2 properties += big, note = 'a <b>'")
    job = pbs.qsub("-l", "nodes=node2:ppn=2")
    node = ElementTree.fromstring(pbs.run("pbsnodes", "-x").stdout).findall("Node")[1]
    fields = ("name", "state", "np", "properties", "note", "jobs")
    expected = ["node2", "job-exclusive", "2", "big", "a <b>", f"0/{job},1/{job}"]
    assert list(map(node.findtext, fields)) == expected
    assert pbs.run("pbsnodes", ":big").stdout.startswith("node2\n     state = job-exclusive\n")
    assert pbs.run("pbsnodes", "-l", "free").stdout.split()[::2] == ["node1", "node3", "node4"]
    pbs.qmgr("unset server flavor")


@pytest.mark.batchyard(config='[queues.long]\nmax_time = "2d"\npriority = 5')
def test_changes_lie_over_the_file_and_survive_a_restart(batchyard_cluster, own_pbs):
    assert "set queue long resources_max.walltime = 48:00:00\n" in own_pbs.qmgr("p q long")
    own_pbs.qmgr("set queue long Priority = 9, max_run = [u:ann=1]", "delete queue workq")
    before = own_pbs.qmgr("print server")
    batchyard_cluster.down()
    batchyard_cluster.up()
    assert own_pbs.qmgr("print server") == before
    own_pbs.qmgr("unset queue long Priority")
    assert own_pbs.queue("long")["Priority"] == 5


_PIECES = [
    *"[]=,\"' .:@+-;#\\0",
    "u:",
    "o:PBS_ALL",
    "1",
    "2gb",
    "t",
    "ann",
    "workq",
    "\udcff",
    "9" * 30,
]
_NOISE = st.lists(st.sampled_from(_PIECES), max_size=8).map("".join)
_TARGETS = [(kind, name) for kind, table in ATTRIBUTES.items() for name in table]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.sampled_from(_TARGETS),
    st.sampled_from(["", "", ".mem", ".ncpus", ".walltime", ".arch", ".neednodes"]),
    st.sampled_from(["=", "=", "+=", "-="]),
    _NOISE,
)
def test_any_value_is_refused_or_prints_so_that_it_replays(target, resource, operator, value):
    def replayed(text):
        site = Site(Rehearsal())
        for statement in language.statements(text):
            with suppress(RefusalError):
                verb, kind, names, assignments = language.parse(statement.text)
                if kind in ATTRIBUTES:
                    site.change(verb, kind, "".join(names[:1]), assignments)
        return Listing(site, target[0]).printed(site.names(target[0]))

    kind, name = target
    start = f"create {kind} x\nset {kind} x" if kind not in ("server", "sched") else f"set {kind}"
    printed = replayed(f"{start} {name}{resource} {operator} {value}")
    assert replayed(printed) == printed
