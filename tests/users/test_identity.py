"""A job runs as its owner, and opens its files with the owner's rights."""

import grp
import os
import subprocess

import pytest


def test_each_user_runs_as_themselves_and_owns_the_output(shared_instance, accounts):
    for account in (accounts.alice, accounts.bob, accounts.root, accounts.alice):
        shell = shared_instance.shell(account).setting(USER="root", LOGNAME="root")
        job = shell.run("sbatch", "--parsable", "--wait", "--wrap", "id -un").stdout.strip()

        output = account.home / f"slurm-{job}.out"
        assert output.read_text() == f"{account.name}\n"
        assert (output.stat().st_uid, output.stat().st_gid) == (account.uid, account.gid)
        assert shell.view("show", job)["user"] == account.name


def test_a_job_has_the_accounts_groups_and_nothing_of_roots(shared_instance, accounts):
    team = grp.getgrnam(accounts.team).gr_gid
    for account, others in ((accounts.alice, {team}), (accounts.bob, set())):
        shell = shared_instance.shell(account)
        lines = shell.run("batchyard", "run", "--", "cat", "/proc/self/status").stdout.splitlines()
        status = {line.split(":")[0]: line.split()[1:] for line in lines}

        assert status["Uid"] == [str(account.uid)] * 4
        assert status["Gid"] == [str(account.gid)] * 4
        assert set(map(int, status["Groups"])) == {account.gid, *others}
        assert int(status["CapPrm"][0], 16) == 0
        descriptors = shell.run("batchyard", "run", "--", "sh", "-c", "ls /proc/$$/fd").stdout
        assert descriptors.split() == ["0", "1", "2"]


def test_groups_decide_where_output_may_go(shared_instance, accounts, public_path):
    project = public_path / "project"
    project.mkdir()
    os.chown(project, 0, grp.getgrnam(accounts.team).gr_gid)
    project.chmod(0o770)
    alice, bob = map(shared_instance.shell, (accounts.alice, accounts.bob))

    alice.run("sbatch", "--wait", "-o", project / "new/alice", "--wrap", "true")
    bob.refusal("sbatch", "--wait", "-o", project / "bob", "--wrap", "true")
    alice.run("sg", accounts.team, "-c", f"sbatch --wait -o {project}/team --wrap true")

    assert sorted(os.listdir(project)) == ["new", "team"]
    assert (project / "new").owner() == accounts.alice.name
    assert (project / "team").group() == accounts.team


def test_a_job_with_no_environment_gets_its_accounts(shared_instance, accounts):
    alice = shared_instance.shell(accounts.alice)
    script = "echo $USER $LOGNAME $HOME $PWD; command -v qstat"
    alice.run("qsub", "-W", "block=true", "-o", "out", input=script)

    name, home = accounts.alice.name, accounts.alice.home
    expected = f"{name} {name} {home} {home}\n{shared_instance.home}/bin/qstat\n"
    assert (home / "out").read_text() == expected


def test_a_job_that_outlives_the_daemons_is_still_its_owners(shared_instance, accounts):
    alice, root = map(shared_instance.shell, (accounts.alice, accounts.root))
    job = alice.submit("--", "sh", "-c", "until test -e go; do sleep 0.05; done; id -un")
    alice.await_state(job, "running")
    after = alice.submit("--after", job, "--", "id", "-un")
    root.run("batchyard", "down")
    (accounts.alice.home / "go").touch()
    root.run("batchyard", "up")

    output = alice.run("batchyard", "logs", "-f", job, after).stdout
    assert output == f"{accounts.alice.name}\n" * 2


def test_a_job_whose_account_is_gone_does_not_run_as_root(shared_instance, accounts):
    name = f"{accounts.bob.name}-x"
    uid = accounts.bob.uid + 100_000
    subprocess.run(["useradd", "-lMN", "-u", str(uid), "-g", accounts.team, name], check=True)
    try:
        team = grp.getgrnam(accounts.team).gr_gid
        leaver = accounts.bob._replace(name=name, uid=uid, gid=team, home="/")
        job = shared_instance.shell(leaver).submit("--hold", "-o", "/dev/null", "--", "true")
    finally:
        subprocess.run(["userdel", name], check=True)
    root = shared_instance.shell(accounts.root)
    root.run("batchyard", "release", job)

    assert f"no account {name}" in root.await_state(job, "failed")["message"]


@pytest.fixture
def private(accounts):
    """A file that only root may use, with links to it and its directory in Bob's home."""
    path = accounts.root.home / "private"
    path.write_text("echo only-for-root\n")
    (accounts.bob.home / "link").symlink_to(path)
    (accounts.bob.home / "directory").symlink_to(path.parent)
    return path


def test_a_script_is_read_with_the_callers_rights(shared_instance, accounts, private):
    bob = shared_instance.shell(accounts.bob)
    for command in (["sbatch"], ["qsub"], ["llsubmit"], ["batchyard", "submit"]):
        for path in (private, "./link"):
            assert "only-for-root" not in bob.refusal(*command, path)
    assert bob.view("jobs", "--all") == []


def test_input_output_and_directory_are_opened_with_the_owners_rights(
    shared_instance, accounts, private
):
    bob = shared_instance.shell(accounts.bob)
    for option in ("-olink", "-elink", "-ilink", "-odirectory/new/out", "-Ddirectory"):
        bob.run("sbatch", option, "--wrap", "cat")
    bob.run("sbatch", "-olink", "--open-mode=append", "--wrap", "echo more")
    for option in ("-olink", "-elink", "-odirectory/"):
        bob.run("qsub", option, input="echo text")
    for keyword in ("output", "input"):
        bob.run("llsubmit", "-", input=f"# @ {keyword} = link\n# @ queue\ncat\n")
    bob.refusal("batchyard", "wait", *range(1, 12))

    for job in range(1, 12):
        record = bob.view("show", job)
        assert (record["state"], "Permission denied" in record["message"]) == ("failed", True)
    assert os.listdir(private.parent) == ["private"]
    assert (private.read_text(), private.owner()) == ("echo only-for-root\n", "root")
    assert bob.run("batchyard", "run", "--", "echo", "in service").stdout == "in service\n"


def test_a_link_made_while_the_job_runs_is_not_followed(shared_instance, accounts, private):
    bob = shared_instance.shell(accounts.bob)
    bob.run("qsub", "-W", "block=true", "-o", "out", input=f"echo text; ln -s {private} out")

    assert (accounts.bob.home / "out").read_text() == "text\n"
    assert private.read_text() == "echo only-for-root\n"


def test_what_a_killed_keeper_left_is_cleared_up_as_the_owner(shared_instance, accounts):
    shell, home = shared_instance.shell(accounts.alice), accounts.alice.home
    for name, first in (("open", "true"), ("closed", "chmod 500 closed")):
        (home / f"{name}.sh").write_text(f"echo kept; {first}; kill -9 $PPID; sleep 60\n")
        shell.run("qsub", "-Wblock=true", "-joe", "-o", f"{name}/log", f"{name}.sh", check=False)

    assert (home / "open/log").read_text() == "kept\n"
    assert os.listdir(home / "closed") == [".log.2.partial"]  # Root could have renamed it.
