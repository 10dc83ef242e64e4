"""A shared instance on two hosts, whose accounts differ."""

import os
from pathlib import Path

from accounts import SYSTEM_PATH, Shell
from hosts import PORT


def test_users_match_by_name_and_a_remote_root_only_looks(public_installation, accounts, hosts):
    head, one, own = map(hosts.add, ("head", "one", "own"))
    alice, bob, carol, root, _ = accounts
    other_uid = 61234
    lines = [
        line.replace(f":{alice.uid}:", f":{other_uid}:", 1) if alice.name in line else line
        for line in Path("/etc/passwd").read_text().splitlines(keepends=True)
        if bob.name not in line
    ]
    # A mount on the file itself would vanish when another test's `useradd` replaces that.
    (etc := hosts.shared / "etc").mkdir()
    etc.chmod(0o755)
    (etc / "passwd").write_text("".join([*lines, "stranger:x:61235:100::/:/bin/sh\n"]))
    one.administer("cp", "/etc/hosts", etc)
    one.administer("mount", "-t", "overlay", "-o", f"lowerdir={etc}:/etc", "none", "/etc")

    def shell(host, account, **changes):
        path = f"{host.home}/bin:{public_installation.path}/bin:{SYSTEM_PATH}"
        variables = {"BATCHYARD_HOME": str(host.home), "PATH": path}
        return Shell(account._replace(home=host.directory, **changes), variables, host.prefix)

    admin, far_root = shell(head, root), shell(one, root)
    head.configure('[server]\nmanagers = ["root"]\n[nodes.head]\noffline = true\n')
    admin.run("batchyard", "up", "--shared", "--listen", f"{head.address}:{PORT}")
    assert "only the instance's owner" in shell(head, alice).refusal("batchyard", "invite")
    token = admin.run("batchyard", "invite").stdout.strip()
    os.chown(own.disk, carol.uid, carol.gid)
    assert "join as root" in shell(own, carol).refusal("batchyard", "join", token)
    far_root.run("batchyard", "join", token)

    assert shell(head, alice).run("batchyard", "run", "--", "id", "-u").stdout == f"{other_uid}\n"
    far_alice = shell(one, alice, uid=other_uid)
    assert far_alice.run("srun", "id", "-un").stdout == f"{alice.name}\n"
    assert shell(head, alice).run("srun", "id", "-u").stdout == f"{other_uid}\n"
    assert far_alice.run("batchyard", "run", "--", "hostname").stdout == "one\n"
    assert f"on node one: cannot start: there is no account {bob.name}" in shell(head, bob).refusal(
        "batchyard", "run", "--", "true"
    )
    assert "not yours to read" in shell(head, carol).refusal("batchyard", "logs", 1)
    stranger = shell(one, bob, uid=61235, gid=100)
    assert "no account stranger" in stranger.refusal("squeue")
    assert "may not speak for daemon" in shell(one, root, uid=1, gid=1).refusal("squeue")

    held = shell(head, alice).submit("--hold", "--", "true")
    roots = admin.submit("--hold", "--", "true")
    assert len(far_root.view("jobs")) == 2
    assert "may only look" in far_root.refusal("sbatch", "--wrap", "true")
    for command in (("cancel", held), ("cancel", roots), ("nodes", "drain", "one"), ("invite",)):
        assert "may" in far_root.refusal("batchyard", *command)
    far_alice.run("batchyard", "cancel", held)

    admin.run("batchyard", "nodes", "drain", "one", "--reason", "fan noise")
    assert "one: drained: fan noise" in far_alice.run("batchyard", "nodes").stdout
    token = admin.run("batchyard", "invite", "--user", carol.name).stdout.strip()
    shell(own, carol).run("batchyard", "join", token)
    waiting = shell(head, alice).submit("--", "true")
    from_root = admin.submit("--", "true")
    assert shell(head, carol).run("batchyard", "run", "--", "hostname").stdout == "own\n"
    assert {admin.view("show", job)["state"] for job in (waiting, from_root)} == {"queued"}
    (keeps_away,) = admin.view("reservations")
    admin.run("scontrol", "delete", f"reservation={keeps_away['name']}")
    admin.await_state(waiting, "failed")
    assert "node own was not invited" in admin.run("batchyard", "show", waiting).stdout
