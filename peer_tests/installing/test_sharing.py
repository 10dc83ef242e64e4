"""What `up --shared` refuses, and whether its advice works."""

import json
import os
import shutil
import zipfile

import pytest
from accounts import DEPENDENCIES, ROOT, Installation, files_of, installed


def pack_wheels(directory):
    """What pip would download, made from what is installed here."""
    directory.mkdir()
    for distribution in installed("hatchling", *DEPENDENCIES):
        name = f"{distribution.name.replace('-', '_')}-{distribution.version}-py3-none-any.whl"
        with zipfile.ZipFile(directory / name, "w", strict_timestamps=False) as wheel:
            for file in files_of(distribution):
                if file.suffix != ".pyc":
                    wheel.write(file.locate(), file)
    return directory


def test_an_installation_in_roots_home_is_refused_with_a_way_out_that_works(machine, accounts):
    if machine.shell(accounts.root).run("python3", "-c", "import ensurepip", check=False).stderr:
        pytest.skip("python3-venv is not installed")
    private = Installation.build(accounts.root.home / "venv", "--copies")
    checkout = accounts.root.home / "my checkout"
    shutil.copytree(ROOT / "src", checkout / "src", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, checkout)
    record = private.packages / "batchyard-0.dist-info" / "direct_url.json"
    record.parent.mkdir()
    record.write_text(json.dumps({"url": checkout.as_uri(), "dir_info": {}}))

    advice = private.shell(accounts.root, machine.prefix).refusal("batchyard", "up", "--shared")
    assert f"other accounts cannot run {private.python}" in advice
    assert os.listdir(machine.path("/var/lib")) == []

    wheels = pack_wheels(accounts.root.home / "wheels")
    root = machine.shell(accounts.root).setting(
        PIP_NO_INDEX=1, PIP_FIND_LINKS=wheels, PIP_CONFIG_FILE=os.devnull
    )
    lines = [line for line in advice.splitlines() if line.startswith("  ")]
    root.run("sh", "-ec", "\n".join(["umask 077", *lines]))
    script = 'eval "$(/opt/batchyard/bin/batchyard env)"; qsub -W block=true -o out'
    machine.shell(accounts.alice).run("sh", "-ec", script, input="id -un")
    assert (accounts.alice.home / "out").read_text() == f"{accounts.alice.name}\n"


def test_a_place_that_others_could_change_or_not_reach_is_refused(
    public_installation, accounts, public_path
):
    for name, mode in (("open", 0o777), ("closed", 0o700), ("safe", 0o755)):
        (public_path / name).mkdir()
        (public_path / name).chmod(mode)
    (public_path / "closed/private").touch()
    (public_path / "open/link").symlink_to(public_path / "safe")
    faults = {
        public_path / "open/instance": f"may change {public_path}/open",
        public_path / "open/link": f"may change {public_path}/open",
        accounts.alice.home / "instance": f"may change {accounts.alice.home}",
        public_path / "closed/instance": f"cannot enter {public_path}/closed",
        public_path / "closed": f"would let everyone reach {public_path}/closed/private",
    }
    before = {path: path.stat().st_mode for path in public_path.rglob("*")}

    for home, fault in faults.items():
        root = public_installation.shell(accounts.root).setting(BATCHYARD_HOME=home)
        try:
            assert fault in root.refusal("batchyard", "up", "--shared")
        finally:
            root.run("batchyard", "down", "--kill")
    assert {path: path.stat().st_mode for path in public_path.rglob("*")} == before


@pytest.mark.parametrize("first", ["up", "up --shared"])
def test_roots_umask_does_not_shut_others_out(public_installation, accounts, public_path, first):
    home = public_path / ("instance" if first == "up" else "new/instance")
    root, bob = (
        public_installation.shell(account).setting(BATCHYARD_HOME=home)
        for account in (accounts.root, accounts.bob)
    )
    try:
        root.run("sh", "-ec", f"umask 077; batchyard {first}; batchyard up --shared")
        bob.run(home / "bin/qsub", "-W", "block=true", input="true")
        assert bob.run(home / "bin/batchyard", "run", "--", "echo", "in").stdout == "in\n"
    finally:
        root.run("batchyard", "down", "--kill")
