"""What is particular to QEMU guests. test_conformance.py has all that every rung must do."""

import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

from dispatch.kinds.sandboxed import sandboxes
from sandbox.errors import Busy, Missing, Unavailable
from sandbox.profile import Profile, Settings
from sandbox.rungs.ladder import Ladder
from sandbox.vm import initramfs, kernel, snapshots
from sandbox.vm import rung as microvm
from sandbox.vm.qemu import Machine, Qemu
from secondkey.cli import main
from tests.support.images import image_of
from tests.support.sandboxes import body, call, session, tool
from tests.support.waiting import at_once, eventually

pytestmark = pytest.mark.no_database

PLAIN = Profile("microvm")
DRAW = """
    import random, uuid
    boot = open("/proc/sys/kernel/random/boot_id").read()
    return [os.urandom(8).hex(), random.random(), str(uuid.uuid4()), boot, time.time()]
"""


@pytest.fixture
def rung(on_rung):
    on_rung("microvm")
    return sandboxes.fleet().ladder.rungs["microvm"]


def qemu_under(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])


def is_gone(pid):
    stat = Path(f"/proc/{pid}/stat")
    return not stat.exists() or stat.read_text().split()[2] == "Z"


def test_a_build_makes_the_snapshot_that_calls_restore_and_an_approval_binds(rung, cast):
    entry = {"effect": "write", "high_impact": True, "python": "it.py", "sandbox": {"isolation": "microvm"}}
    config = {"version": 1, "tools": {"it": entry}, "rules": [{"name": "all", "then": "allow"}]}
    cast.apply(config, {"it.py": "import os\ndef run(args, ctx):\n    return os.uname().release\n"})
    built = CliRunner().invoke(main, ["sandbox", "build", "--tenant", cast.tenant])
    assert (built.exit_code, "A virtual machine from the default image" in built.output) == (0, True)

    held = cast.agent.call("it")
    confinement, guest = cast.reviewer.approval(held)["confinement"], kernel.find_kernel("")
    assert confinement["image"].startswith("QEMU emulation; image sha256:")
    assert (guest.hash in confinement["image"], confinement["openings"]) == (True, [microvm.EMULATED])
    assert cast.approved(held)["data"] == guest.version != os.uname().release
    assert cast.events(held)[-1][1]["trace"]["start"] == "restored"


def test_each_clone_has_its_own_randomness_and_the_time(rung):
    drawn = []
    for pool, start in ((0, "restored"), (2, "restored"), (0, "warm"), (0, "warm")):
        sandboxes.fleet().pool.size, before = pool, time.time()
        with session(body(DRAW, isolation="microvm")) as opened:
            *random, now = opened.run(None, "key").value
        assert before - 1 < now < time.time() + 1
        assert opened.trace["start"] in (start, "cold")
        drawn += random
        eventually(lambda pool=pool: sandboxes.snapshot()["pool"]["ready"] >= pool)
    assert len(set(drawn)) == 16


def test_qemu_is_unprivileged_and_confined_and_cannot_change_the_snapshot(rung):
    box = rung.start(PLAIN)
    try:
        qemu = Path(f"/proc/{qemu_under(box.qemu.process.pid)}")
        status = dict(line.split(":\t") for line in (qemu / "status").read_text().splitlines())
        assert (status["Uid"].split()[0] != "0", int(status["CapEff"], 16)) == (True, 0)
        assert int(status["Seccomp_filters"]) >= 2
        assert (qemu / "ns/net").readlink() != Path("/proc/self/ns/net").readlink()
        assert not (qemu / "root" / __file__[1:]).exists()
        memory = next(each for each in (qemu / "fd").iterdir() if each.stat().st_size > 2**27)
        with memory.open("r+b", buffering=0) as file, pytest.raises(PermissionError):
            file.write(b"x")
    finally:
        box.destroy()
    eventually(lambda: is_gone(int(qemu.name)))


def test_a_guest_has_no_disk_and_no_network_device(rung):
    look = """
        devices = [each for each in os.listdir("/dev") if each.startswith(("vport", "vd", "sd"))]
        return devices, open("/proc/net/dev").read()
    """
    devices, interfaces = call(body(look, isolation="microvm")).value
    assert ({each[:5] for each in devices}, interfaces.count(":")) == ({"vport"}, 1)


def test_a_guest_ends_with_its_worker(rung):
    script = """if True:
        import os, sys
        from sandbox.profile import Profile, Settings
        from sandbox.rungs.ladder import Ladder
        settings = Settings("tests", microvm_accel="tcg", microvm_snapshots=sys.argv[1])
        print(Ladder(settings).rungs["microvm"].start(Profile("microvm")).qemu.process.pid, flush=True)
        input()
    """
    command = [sys.executable, "-c", script, rung.settings.microvm_snapshots]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        qemu = qemu_under(int(worker.stdout.readline()))
        worker.send_signal(signal.SIGKILL)
    eventually(lambda: is_gone(qemu))


def test_a_snapshot_of_another_qemu_kernel_image_or_accelerator_is_never_restored(
    rung, monkeypatch, tmp_path
):
    recipe = rung._recipe(PLAIN, "tcg")
    copy = Path(shutil.copy(recipe.kernel.path, tmp_path))
    others = [
        replace(recipe, kernel=kernel.find_kernel(str(copy))),  # which has none of its modules
        replace(recipe, image={"Id": "sha256:other"}),
        replace(recipe, accel="kvm"),
    ]
    names = {recipe.name, *(each.name for each in others)}
    assert replace(recipe).name == recipe.name
    monkeypatch.setattr(snapshots, "find_qemu", lambda: (Path(), "QEMU emulator version 99"))
    assert len({*names, replace(recipe).name}) == 5


def test_emulation_never_stands_in_for_another_rung_and_kvm_may(rung):
    def ladder(accel):
        return Ladder(replace(rung.settings, gvisor_runtime="absent", microvm_accel=accel))

    with pytest.raises(Missing, match="no runtime named absent"):
        ladder("tcg").rung_for(Profile("gvisor"))
    assert ladder("tcg").rung_for(Profile("container", prefer="gvisor")).isolation == "container"
    assert isinstance(ladder("kvm").rung_for(Profile("gvisor")), microvm.Microvm)


def test_kvm_is_used_only_if_a_guest_boots_with_it(rung, monkeypatch):
    def never_boots(_store, recipe, _timeout, again):
        raise Unavailable(f"No answer under {recipe.accel}.")

    monkeypatch.setattr(microvm, "_may_use_kvm", lambda: True)
    monkeypatch.setattr(snapshots, "ensure", never_boots)
    assert microvm.Microvm(replace(rung.settings, microvm_accel="auto")).accel == "tcg"


def test_with_no_kernel_it_says_how_to_get_one(rung):
    with pytest.raises(
        Missing, match=r"(?s)/nowhere cannot be read.*apt-get download.*SECONDKEY_MICROVM_KERNEL"
    ):
        microvm.Microvm(replace(rung.settings, microvm_kernel="/nowhere")).check()


def test_an_image_without_python_runs_commands(rung, docker_engine):
    image = image_of(docker_engine.api, "cat")
    assert call(tool(command=["cat"], isolation="microvm", image=image), {"a": 1}).value == {"a": 1}


def test_the_interpreter_keeps_its_state_in_a_guest(rung):
    kind = tool(builtin="python", isolation="microvm", lifetime="run")
    call(kind, {"code": "x = 20"})
    with session(kind, {"code": "x + 1"}, expects_state=True) as opened:
        assert (opened.run(None, "key").value["result"], opened.trace["start"]) == ("21", "kept")


@pytest.fixture
def store(tmp_path, monkeypatch):
    """A store whose boots only save a few bytes."""
    boots, recipe = [], SimpleNamespace(name="a" * 32, accel="tcg")

    def boot(folder, *_):
        boots.append(time.sleep(0.05))
        with snapshots.memory_file() as ram:
            ram.write(b"memory")
            snapshots._save(folder, Machine("tcg", 6, 1), b"state", ram)

    def load(**options):
        rung = microvm.Microvm(Settings("tests", microvm_snapshots=str(tmp_path)))
        return rung._snapshot(recipe, **options)[0]

    monkeypatch.setattr(snapshots, "_boot", boot)
    return SimpleNamespace(load=load, boots=boots, folder=tmp_path / recipe.name)


@pytest.mark.parametrize("name", ["ram", "state", "machine.json", "checksum"])
@pytest.mark.parametrize("left", [None, b"", b"{}", b"memorY"])
def test_a_damaged_snapshot_is_made_again(store, name, left):
    store.load()
    path = store.folder / name
    path.unlink() if left is None else path.write_bytes(left)
    snapshot = store.load()
    assert (snapshot.state, snapshot.ram.read(), len(store.boots)) == (b"state", b"memory", 2)


def test_workers_that_need_a_snapshot_at_once_boot_once(store):
    assert ({each.state for each in at_once(4, lambda _: store.load())}, len(store.boots)) == ({b"state"}, 1)


def test_a_stuck_build_does_not_hold_others_for_ever(store, monkeypatch, tmp_path):
    monkeypatch.setattr(snapshots, "TURN_SECONDS", 0)
    with snapshots._alone_in(tmp_path), pytest.raises(Busy, match="still making a snapshot"):
        store.load()


def test_an_images_files_keep_their_owners():
    export, archive, member = io.BytesIO(), io.BytesIO(), tarfile.TarInfo("private")
    member.uid, member.gid, member.mode = 65534, 7, 0o600
    with tarfile.open(fileobj=export, mode="w") as tar:
        tar.addfile(member)
    engine = Mock(
        **{"slow.create_container.return_value": {"Id": ""}, "slow.export.return_value": [export.getvalue()]}
    )
    initramfs._add(archive, *next(initramfs._exported(engine, "image")))
    assert archive.getvalue()[14:38] == b"00008180" + b"0000fffe" + b"00000007"


def test_a_failed_boot_leaves_the_old_snapshot_and_no_draft(store, monkeypatch, tmp_path):
    def fails(*_):
        raise Unavailable("It did not boot.")

    store.load()
    monkeypatch.setattr(snapshots, "_boot", fails)
    with pytest.raises(Unavailable, match="did not boot"):
        store.load(again=True)
    assert (store.load().state, list(tmp_path.iterdir())) == (b"state", [store.folder])


def test_a_build_clears_away_old_snapshots_and_drafts_and_nothing_else(store, tmp_path):
    ours = ["b" * 32 + "/machine.json", "secondkey-draft-1/new"]
    others = ["photos/a", "tmp1/a", "c" * 32 + "/a"]
    for path in map(tmp_path.joinpath, ours + others):
        path.parent.mkdir()
        path.touch()
        os.utime(path.parent, (0, 0))
    store.load()
    assert [each for each in ours + others if (tmp_path / each).exists()] == others


def test_too_large_an_image_is_refused_before_it_is_in_memory(rung, monkeypatch, tmp_path):
    monkeypatch.setattr(initramfs, "LARGEST_IMAGE", 2**20)
    recipe = rung._recipe(PLAIN, "tcg")
    with (tmp_path / "archive").open("wb") as file:
        with pytest.raises(Missing, match="1MB at most"):
            initramfs.write_initramfs(
                file, recipe.engine, recipe.image, recipe.kernel, lent="", profile=PLAIN
            )
        assert file.tell() == 0


def test_a_stream_of_events_does_not_keep_the_host_waiting():
    def chatter():
        with suppress(OSError), theirs:
            while True:
                theirs.sendall(b'{"event": "RTC_CHANGE"}\n')
                time.sleep(0.01)

    qemu = Qemu.__new__(Qemu)
    (qemu._monitor, theirs), qemu._timeout, qemu._unread = socket.socketpair(), 0.1, b""
    threading.Thread(target=chatter).start()
    with qemu._monitor, pytest.raises(TimeoutError):
        qemu.execute(("stop", {}))
