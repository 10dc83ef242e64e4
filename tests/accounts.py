"""Real accounts and a shared instance, for tests that run as root. pytest loads it as a plugin.

A test takes `shared_instance` and `accounts`, and runs commands through, for example,
`shared_instance.shell(accounts.alice).run("sbatch", "job.sh")`.

`shared_instance` takes `@pytest.mark.shared(options=[...], config="TOML")`: the options of
`batchyard up`, and `batchyard.toml`, where `$alice` and the like stand for the accounts' names.
"""

import json
import os
import pwd
import secrets
import shutil
import subprocess
import sys
import tempfile
import tomllib
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from string import Template
from typing import NamedTuple

import pytest
from packaging.requirements import Requirement
from support import eventually

import batchyard

ROOT = Path(__file__).parents[1]
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
SYSTEM_PYTHON = "/usr/bin/python3"
SYSTEM_PATH = "/usr/bin:/bin"


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    home: Path


class Accounts(NamedTuple):
    """Each has a group of its own. Alice and Carol are in the group `team` too."""

    alice: Account
    bob: Account
    carol: Account
    root: Account
    team: str


@dataclass(frozen=True)
class Shell:
    """Runs commands as an account, in its home, with HOME and `environment` and no other variable.

    `prefix` is a command that root runs them under.
    """

    account: Account
    environment: dict[str, str]
    prefix: tuple[str, ...] = ()

    def setting(self, **variables):
        return replace(self, environment=self.environment | variables)

    def start(self, *arguments, **options):
        return subprocess.Popen(self._command(arguments), text=True, **options)

    def run(self, *arguments, input="", check=True):
        result = subprocess.run(
            self._command(arguments), input=input, capture_output=True, text=True, timeout=100
        )
        if check and result.returncode:
            pytest.fail(f"{self.account.name} ran {arguments}: {result.stdout}{result.stderr}")
        return result

    def refusal(self, *arguments, input=""):
        """What a command that must fail says."""
        result = self.run(*arguments, input=input, check=False)
        assert result.returncode, f"{arguments} succeeded: {result.stdout}{result.stderr}"
        assert "Traceback" not in result.stderr
        return result.stderr

    def submit(self, *arguments, input=""):
        return self.run("batchyard", "submit", *arguments, input=input).stdout.strip()

    def view(self, *arguments):
        return json.loads(self.run("batchyard", *arguments, "--json").stdout)

    def await_state(self, job, *states):
        return eventually(lambda: (seen := self.view("show", job))["state"] in states and seen)

    def _command(self, arguments):
        _, uid, gid, home = self.account
        variables = [f"{name}={value}" for name, value in self.environment.items()]
        become = ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--init-groups"]
        clean = ["env", "-i", "-C", home, f"HOME={home}", "BATCHYARD_SENDMAIL=", *variables]
        return list(map(str, [*self.prefix, *become, *clean, *arguments]))


@dataclass(frozen=True)
class Installation:
    """A virtual environment with a copy of Batchyard and of the libraries that it needs."""

    path: Path

    @classmethod
    def build(cls, path, *venv_options):
        subprocess.check_call([SYSTEM_PYTHON, "-m", "venv", "--without-pip", *venv_options, path])
        installation = cls(path)
        packages = installation.packages
        for distribution in installed(*DEPENDENCIES):
            for file in files_of(distribution):
                (packages / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file.locate(), packages / file)
        shutil.copytree(Path(batchyard.__file__).parent, packages / "batchyard")
        command = path / "bin" / "batchyard"
        command.write_text(f'#!/bin/sh\nexec "{installation.python}" -P -m batchyard "$@"\n')
        command.chmod(0o755)
        # Other accounts cannot write bytecode here, and would compile it for every command.
        subprocess.check_call([installation.python, "-m", "compileall", "-q", packages])
        subprocess.check_call(["chmod", "-R", "a+rX,go-w", path])
        return installation

    @property
    def python(self):
        return self.path / "bin" / "python"

    @property
    def packages(self):
        return next(self.path.glob("lib/python*/site-packages"))

    def shell(self, account, prefix=()):
        return Shell(account, {"PATH": f"{self.path}/bin:{SYSTEM_PATH}"}, prefix)


@dataclass(frozen=True)
class SharedInstance:
    home: Path
    installation: Installation
    names: dict[str, str]

    def shell(self, account):
        """Its `python` can import Batchyard."""
        path = f"{self.home}/bin:{self.installation.path}/bin:{SYSTEM_PATH}"
        return Shell(account, {"BATCHYARD_HOME": str(self.home), "PATH": path})

    def configure(self, text):
        (self.home / "etc").mkdir(parents=True, exist_ok=True)
        (self.home / "etc" / "batchyard.toml").write_text(Template(text).substitute(self.names))


def installed(*requirements):
    """The distributions that meet these requirements, and those that they need in turn."""
    found, pending = {}, list(requirements)
    while pending:
        needed = Requirement(pending.pop())
        if needed.marker is None or needed.marker.evaluate({"extra": ""}):
            distribution = metadata.distribution(needed.name)
            found[distribution.name] = distribution
            pending += distribution.requires or []
    return list(found.values())


def files_of(distribution):
    """Without its commands, which are outside site-packages."""
    return [file for file in distribution.files if file.parts[0] != ".." and file.locate().exists()]


@contextmanager
def public_directory():
    """Unlike pytest's own temporary directories, any account can enter it."""
    with tempfile.TemporaryDirectory(prefix="batchyard-test-", dir="/tmp") as path:
        os.chmod(path, 0o755)
        yield Path(path)


def pytest_configure(config):
    config.addinivalue_line("markers", "shared(options, config): what shared_instance starts")


@pytest.fixture(scope="session")
def _as_root():
    if os.geteuid() != 0:
        pytest.skip("only root can make accounts and run a shared instance")
    for tool in ("useradd", "setpriv"):
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


@pytest.fixture(scope="session")
def public_installation(_as_root):
    """Any account can run it, wherever the tests' own interpreter and checkout are."""
    check = f"import sys; sys.exit(sys.version_info[:2] != {sys.version_info[:2]})"
    if not os.path.exists(SYSTEM_PYTHON) or subprocess.call([SYSTEM_PYTHON, "-c", check]):
        pytest.skip(f"{SYSTEM_PYTHON} is not the tests' version of Python, so libraries differ")
    with public_directory() as directory:
        yield Installation.build(directory / "venv")


@pytest.fixture(scope="session")
def _session_accounts(_as_root):
    suffix = secrets.token_hex(4)
    team = f"by-team-{suffix}"
    with ExitStack() as stack:
        homes = stack.enter_context(public_directory())
        _administer("groupadd", team)
        stack.callback(_administer, "groupdel", team)
        made = {"root": Account("root", 0, 0, homes / "root")}
        for role, groups in (("alice", team), ("bob", ""), ("carol", team)):
            name = f"by-{role}-{suffix}"
            _administer("useradd", "-lMU", "-s/bin/sh", "-d", homes / role, "-G", groups, name)
            stack.callback(_administer, "userdel", name)
            entry = pwd.getpwnam(name)
            made[role] = Account(name, entry.pw_uid, entry.pw_gid, homes / role)
        yield Accounts(**made, team=team)


@pytest.fixture
def accounts(_session_accounts):
    """Each test finds their homes empty, and closed to one another."""
    with ExitStack() as stack:
        for account in _session_accounts[:-1]:
            account.home.mkdir(0o700)
            stack.callback(shutil.rmtree, account.home)
            os.chown(account.home, account.uid, account.gid)
        yield _session_accounts


@pytest.fixture
def public_path(_as_root):
    with public_directory() as directory:
        yield directory


@pytest.fixture
def shared_instance(request, public_installation, accounts, public_path):
    marker = request.node.get_closest_marker("shared")
    chosen = {"options": ["--cpus", 4], "config": ""} | (marker.kwargs if marker else {})
    names = {role: getattr(accounts, role).name for role in ("alice", "bob", "carol")}
    instance = SharedInstance(public_path / "instance", public_installation, names)
    instance.configure(chosen["config"])
    root = instance.shell(accounts.root)
    try:
        root.run("batchyard", "up", "--shared", *chosen["options"])
        yield instance
    finally:
        root.run("batchyard", "down", "--kill")


def _administer(*command):
    """Tried again, since another worker may hold the lock or a keeper may still be leaving."""
    eventually(lambda: subprocess.call(command) == 0)
