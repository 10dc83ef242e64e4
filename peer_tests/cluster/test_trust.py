"""What the server does with wrong credentials and bad input, on the loopback."""

import asyncio
import os
import socket
import ssl
import time
from contextlib import closing, suppress

import pytest
import uvloop
from cryptography import x509
from cryptography.hazmat.primitives import serialization as forms
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack
from msgspec.structs import replace
from support import eventually

from batchyard.client.session import Session
from batchyard.home import Home
from batchyard.model.errors import RefusalError
from batchyard.model.hardware import Hardware
from batchyard.model.job import Outcome, State
from batchyard.model.references import Reference
from batchyard.network import addresses, certificates, dialling, membership, tls, tokens
from batchyard.protocol import frames, network, nodes
from batchyard.store.store import Store

HARDWARE = Hardware("far", "x86_64", "Linux", 2, 2**30)


class Site:
    def __init__(self, cluster, directory):
        self.cluster, self.directory, self.joined = cluster, directory, []
        cluster.run("batchyard", "up", "--listen", "127.0.0.1:0")

    def invite(self, *options):
        return self.cluster.run("batchyard", "invite", *options).stdout.strip()

    def on(self, name, *arguments, check=True):
        self.joined.append(name)
        variables = {"BATCHYARD_HOME": str(self.directory / name)}
        return self.cluster.run("batchyard", *arguments, env=variables, check=check)

    def enrol(self, token, name, kind="node"):
        return uvloop.run(dialling.enrol(token, name, kind))

    def refusal(self, member, purpose=network.AGENT, **opening):
        with pytest.raises(RefusalError) as caught:
            uvloop.run(dialling.call(member, network.Opening(purpose, **opening)))
        return caught.value.message

    def authority(self):
        self.cluster.down()
        with closing(Store(Home(self.cluster.home).store)) as store:
            found = store.fact("authority", tls.Credentials, None)
        self.cluster.up()
        return found


@pytest.fixture
def site(batchyard_cluster, tmp_path):
    yield (made := Site(batchyard_cluster, tmp_path))
    for name in set(made.joined):
        made.on(name, "down", "--kill")


def test_a_token_is_good_once_for_a_while_and_for_one_server(site):
    token, brief = (tokens.parse(site.invite("--expires", time)) for time in ("1h", "1s"))
    withdrawn, login = site.invite(), tokens.parse(site.invite("--submit-only"))
    site.cluster.run("batchyard", "invite", "--withdraw", withdrawn)
    for wrong, name, cause in (
        (replace(token, pin=bytes(32)), "a", "another certificate"),
        (replace(token, secret=bytes(16)), "a", "expired or was used"),
        (tokens.parse(withdrawn), "a", "expired or was used"),
        (login, "a", "--submit-only"),
        (token, "node1", "is taken"),
        (token, socket.gethostname().upper(), "is taken"),
        (token, "localhost", "is taken"),
        (token, "../a", "cannot join as"),
    ):
        with pytest.raises(RefusalError, match=cause):
            site.enrol(wrong, name)
    site.enrol(token, "a")  # No refusal has used it up.
    with pytest.raises(RefusalError, match="already joined"):
        site.enrol(login, "A.example", "login")
    site.cluster.down()
    site.cluster.up()
    time.sleep(1)
    for spent in (token, brief):
        with pytest.raises(RefusalError, match="expired or was used"):
            site.enrol(spent, "b")
    assert "not a whole token" in site.on("b", "join", withdrawn[:-9], check=False).stderr


def test_an_enrolment_whose_answer_is_lost_is_made_again_on_the_same_use(site, monkeypatch):
    token, dial, answers = tokens.parse(site.invite()), dialling.dial, []

    async def lose_the_first(*arguments):
        answers.append(line := await dial(*arguments))
        if len(answers) == 1:
            line.channel.abort()
            raise dialling.HungUpError("it hung up")
        return line

    monkeypatch.setattr(dialling, "dial", lose_the_first)
    assert site.enrol(token, "a").name == "a"
    assert len(answers) == 2


def test_only_a_current_certificate_of_a_fitting_release_gets_in(site):
    token = tokens.parse(site.invite("--uses", 2))
    member, peer = (
        site.enrol(token, "a"),
        site.enrol(tokens.parse(site.invite("--peer")), "p", "peer"),
    )
    assert "not good for that" in site.refusal(peer, network.CALLER)
    assert "upgrade this host" in site.refusal(member, revision=0, release="0.0.1")
    assert "upgrade the server" in site.refusal(member, revision=network.REVISION + 1)
    private, public = certificates.new_key()
    subject = tls.Subject("a", "node", "0", ("root",))
    for authority, seconds, cause in (
        (certificates.new_authority(), 60, "hung up"),
        (ours := site.authority(), -60, "expired"),
        (ours, 60, "was removed"),
    ):
        certificate = certificates.issue(authority, subject, public, seconds)
        shown = tls.Credentials(ours.authority, certificate, private)
        assert cause in site.refusal(replace(member, credentials=shown))
    site.cluster.run("batchyard", "nodes", "remove", "a")
    site.enrol(token, "a")
    assert "was removed" in site.refusal(member)


def test_a_certificate_renews_itself_and_a_dead_address_holds_nobody_up(site):
    assert "-2 is up as a node" in site.on("far", "join", token := site.invite()).stdout
    assert "already joined" in site.on("far", "join", token, "--cpus", 9).stderr
    site.on("far", "down")
    member = membership.load(home := Home(site.directory / "far"))
    issued = x509.load_pem_x509_certificate(member.credentials.certificate)
    name, kind, serial, *users = (each.value for each in issued.subject)
    public = issued.public_key().public_bytes(
        forms.Encoding.PEM, forms.PublicFormat.SubjectPublicKeyInfo
    )
    subject = tls.Subject(name, kind, serial, tuple(users))
    ageing = certificates.issue(site.authority(), subject, public, 86400)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        places = [silent.getsockname(), *member.addresses]
        credentials = replace(member.credentials, certificate=ageing)
        membership.save(home, replace(member, credentials=credentials, addresses=places))
        site.on("far", "up")
    eventually(lambda: membership.load(home).credentials.certificate != ageing)
    renewed = x509.load_pem_x509_certificate(membership.load(home).credentials.certificate)
    assert renewed.not_valid_after_utc.timestamp() > time.time() + 300 * 86400
    assert os.stat(home.membership).st_mode & 0o777 == 0o600
    site.on("far", "down")
    site.on("far", "up")


def test_silence_noise_and_oversized_frames_keep_nobody_out(site):
    token = tokens.parse(site.invite())
    address = token.addresses[0]
    silent = [socket.create_connection(address, 30) for _ in range(300)]
    context = tls.context(None, False)
    for noise in ((2**20).to_bytes(4), frames.frame(b"\xc1"), frames.frame(b"\x91" * 9000)):
        with context.wrap_socket(socket.create_connection(address, 30)) as connection:
            connection.sendall(noise)
            with suppress(ConnectionError):
                assert connection.recv(1) == b""
    old = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    old.check_hostname, old.verify_mode = False, ssl.CERT_NONE
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises((ssl.SSLError, ConnectionError)):
        old.wrap_socket(socket.create_connection(address, 30))
    site.enrol(token, "a")
    assert silent[0].recv(1) == b""  # The oldest made room.
    for connection in silent:
        connection.close()
    assert "Traceback" not in (site.cluster.home / "state" / "daemons.log").read_text()


def test_an_agent_is_heard_only_about_its_own_runs_and_in_the_servers_time(site):
    client, day = site.cluster.client, 86400
    others = client.submit(["sleep", "600"], cpus=4)
    member = site.enrol(tokens.parse(site.invite()), "far")

    async def act():
        channel = (await dialling.call(member, network.Opening(network.AGENT))).channel
        orders = asyncio.Queue()
        channel.on_frame = lambda payload: orders.put_nowait(msgpack.decode(payload))

        async def exchange(report, answer):
            channel.send(msgpack.encode(report))
            channel.flush()
            while (await asyncio.wait_for(orders.get(), 30))[0] != answer:
                pass

        def ended(job, moment):
            return nodes.Ended((job.id, 0, 1), Outcome(State.COMPLETED, moment, moment - 0.01, 0))

        hello = nodes.Hello("node1", 1, "boot", HARDWARE, [], [], clock=time.time() - day)
        own = client.submit(["true"])
        await exchange(hello, "Start")
        await exchange(ended(others, time.time()), "Forget")
        await asyncio.sleep(0.2)
        ran_until = time.time()
        await exchange(ended(own, ran_until - day), "Forget")
        channel.abort()
        return own, ran_until

    own, ran_until = uvloop.run(act())
    assert (others.state, own.state) == ("running", "completed")
    record = Session(Home(site.cluster.home)).job(Reference(own.id))
    assert record.members[0].run.shares[0].node == "far"
    assert ran_until - 0.1 <= record.ended <= time.time()


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(max_size=60), st.binary(max_size=60))
def test_tokens_and_addresses_are_read_or_refused(text, data):
    whole = tokens.Token(data, data, [("head", 1)], "node", ("ann",))
    assert tokens.parse(f" {whole.spell()[:20]}\n{whole.spell()[20:]}\r\n") == whole
    with suppress(RefusalError):
        tokens.parse(whole.spell()[: 11 + len(data)] + text)
    with suppress(RefusalError):
        address = addresses.parse(f"{text}:{len(data)}", "--listen")
        assert addresses.parse(addresses.spell(address), "--listen") == address
