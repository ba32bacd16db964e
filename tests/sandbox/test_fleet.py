"""The ladder, the pool, the queue, kept sandboxes and the reaper."""

import os
import subprocess
import threading
from contextlib import closing

import pytest
from django.core.exceptions import ImproperlyConfigured

from dispatch.kinds.sandboxed import sandboxes
from dispatch.kinds.sandboxed.session import STATE_ENDED, STATE_LOST
from sandbox.box import MAX_AGE, MAX_LIFE, Box
from sandbox.capacity import Gate
from sandbox.docker import images, reaper
from sandbox.docker.engine import Engine, connect
from sandbox.docker.images import ensure_default_image
from sandbox.errors import Busy, Missing, Unavailable
from sandbox.fleet import Fleet, Keeping
from sandbox.profile import LADDER, Profile, Settings
from sandbox.rungs.ladder import Ladder
from tests.support.docker import PrivateEngine, can_start_an_engine
from tests.support.images import image_with
from tests.support.needs import lacking
from tests.support.sandboxes import body, call, session, tool
from tests.support.waiting import eventually

pytestmark = pytest.mark.no_database

COUNT = "sys.n = getattr(sys, 'n', 0) + 1; open(str(sys.n), 'w'); return sys.n, len(os.listdir())"


def ladder_with(*present):
    def absent():
        raise Missing("It is not set up.")

    ladder = Ladder(Settings("tests", microvm_accel="kvm"))
    for name, rung in ladder.rungs.items():
        rung.name, rung.check = name, (lambda: None) if name in present else absent
    return ladder


@pytest.mark.parametrize("asked", LADDER)
@pytest.mark.parametrize("present", LADDER)
def test_a_stronger_rung_may_serve_a_weaker_request_and_never_the_reverse(asked, present):
    if LADDER.index(present) >= LADDER.index(asked):
        assert ladder_with(present).rung_for(Profile(asked)).name == present
    else:
        with pytest.raises(Missing):
            ladder_with(present).rung_for(Profile(asked, prefer="gvisor"))


def test_a_preferred_rung_is_used_where_there_is_one():
    profile = Profile("process", prefer="gvisor")
    assert ladder_with(*LADDER).rung_for(profile).name == "gvisor"
    assert ladder_with("none", "process", "container").rung_for(profile).name == "container"


def test_with_no_engine_a_container_tool_does_not_run(bubblewrap, fleet_with, tmp_path):
    fleet_with(DOCKER_HOST=f"unix://{tmp_path}/absent.sock")
    failure = call(body("return 1", isolation="container", effect="write"))
    assert (failure.code, failure.no_effect, str(tmp_path) in failure.message) == (
        "sandbox_unavailable",
        True,
        False,
    )
    assert sandboxes.best_isolation() == "process"


@pytest.mark.parametrize(
    ("runtime", "reason"),
    [("kata", "no runtime named kata"), ("runc", "not start a virtual machine")],
)
def test_microvm_is_refused_without_a_vm_runtime(docker_engine, runtime, reason):
    with pytest.raises(Missing, match=reason):
        Ladder(Settings("tests", microvm_runtime=runtime)).rung_for(Profile("microvm"))


def test_microvm_is_selected_when_its_runtime_is_registered_and_no_rung_when_limits_are_not_enforced(
    docker_engine, monkeypatch
):
    info = {**docker_engine.api.info(), "Runtimes": {"kata-fc": {"path": "/opt/kata/bin/kata-runtime"}}}
    monkeypatch.setattr(Engine, "info", lambda _: info)
    ladder = Ladder(Settings("tests", microvm_runtime="kata-fc"))
    assert [ladder.rung_for(Profile(name)).runtime for name in ("gvisor", "microvm")] == ["kata-fc"] * 2
    info["MemoryLimit"] = False
    with pytest.raises(Missing, match="cannot limit memory"):
        ladder.rung_for(Profile("container"))


def test_podman_is_believed_neither_about_its_runtimes_nor_about_rootless_limits(docker_engine, monkeypatch):
    info = {**docker_engine.api.info(), "BuildahVersion": "1.28.2", "Architecture": "arm64"}
    info["Runtimes"] = {"runsc": {"path": "/usr/bin/runsc"}}
    monkeypatch.setattr(Engine, "info", lambda _: info)
    ladder = Ladder(Settings("tests"))
    assert ladder.rung_for(Profile("container", prefer="gvisor")).isolation == "container"
    assert connect().machine == "aarch64"
    info |= {"SecurityOptions": ["name=rootless"], "CgroupVersion": "2", "CgroupDriver": "systemd"}
    ladder.rung_for(Profile("container"))
    info["CgroupVersion"] = "1"
    with pytest.raises(Missing, match="cannot limit memory or processes or CPU"):
        ladder.rung_for(Profile("container"))


@pytest.mark.parametrize("report", [{"errorDetail": {"message": "no such tag"}}, {"error": "no such tag"}])
def test_a_failed_pull_says_why_in_either_of_the_apis_ways(report):
    with pytest.raises(Unavailable, match="no such tag"):
        images._follow([{"status": "Pulling"}, report], print)


def test_a_runtime_that_shares_the_hosts_kernel_is_not_taken_for_gvisor(docker_engine, fleet_with):
    fleet_with(SECONDKEY_GVISOR_RUNTIME="runc")
    with session(body("return 1", isolation="gvisor")) as opened:
        assert opened.prepare().code == "sandbox_unavailable"
    assert "host's kernel" in opened.diagnostics


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("SECONDKEY_MAX_SANDBOXES", "0")
    with pytest.raises(ImproperlyConfigured, match="SECONDKEY_MAX_SANDBOXES"):
        sandboxes.sandbox_settings()


def test_the_pool_lends_each_sandbox_once_and_replaces_those_that_die(bubblewrap):
    with closing(Fleet(Settings("tests", pool_size=1))) as fleet:
        loans = []
        for _ in range(3):
            loans.append(fleet.borrow(Profile("process"), "acme"))
            loans[-1].give_back()
            eventually(lambda: fleet.snapshot()["pool"]["ready"] == 1)
        assert [loan.start for loan in loans] == ["cold", "warm", "warm"]
        assert len({loan.box.process.pid for loan in loans}) == 3
        eventually(lambda: all(loan.box.process.returncode is not None for loan in loans))

        (waiting,) = fleet.pool._shelves[Profile("process")].ready
        waiting.process.kill()
        eventually(lambda: not waiting.channel.is_quiet())
        last = fleet.borrow(Profile("process"), "acme")
        last.give_back()
        assert last.start == "cold"


def test_the_pool_gives_up_sandboxes_whose_image_has_been_rebuilt(docker_engine):
    def build(program):
        name = image_with(docker_engine.api, ensure_default_image(), program, tag="rebuilt")
        return docker_engine.api.inspect_image(name)["Id"]

    profile, old = Profile(image="secondkey-tests:rebuilt"), build("cat")
    with closing(Fleet(Settings("tests", pool_size=1))) as fleet:
        fleet.borrow(profile, "acme").give_back()
        eventually(lambda: fleet.snapshot()["pool"]["ready"])
        new = build("echo")
        fleet.tend()
        assert fleet.borrow(profile, "acme").box.image == new != old


def test_a_flood_from_one_tenant_neither_starves_another_nor_fills_its_queue():
    gate, order = Gate(1, most_waiting=3), []
    gate.enter("loud", 60)

    def wait_in_line(tenant):
        gate.enter(tenant, 60)
        order.append(tenant)
        gate.leave(tenant)

    for count, tenant in enumerate(["loud", "loud", "loud", "quiet"], 1):
        threading.Thread(target=wait_in_line, args=(tenant,)).start()
        eventually(lambda count=count: sum(gate.counts()[1].values()) == count)
    with pytest.raises(Busy, match="already waiting"):
        gate.enter("loud", 60)
    gate.leave("loud")
    eventually(lambda: gate.counts() == ({}, {}))
    assert order == ["loud", "quiet", "loud", "loud"]


def test_the_cap_is_visible_and_a_wait_that_is_too_long_runs_nothing(bubblewrap, fleet_with):
    fleet_with(SECONDKEY_MAX_SANDBOXES="1", SECONDKEY_SANDBOX_QUEUE_SECONDS="1")
    with session(body("return 1")) as first:
        first.prepare()
        assert [sandboxes.snapshot(tenant)["queue"]["running"] for tenant in (None, "acme", "other")] == [
            1,
            1,
            0,
        ]
        failure = call(body("return 1", effect="write"))
    assert (failure.code, failure.no_effect) == ("sandbox_unavailable", True)
    assert call(body("return 1")).value == 1


def test_a_run_keeps_its_files_and_variables_from_other_runs_and_tenants(bubblewrap):
    kind = body(COUNT, lifetime="run")
    calls = [{}, {}, {"run": "run-2"}, {"tenant": "other"}, {}]
    assert [call(kind, **options).value for options in calls] == [[1, 1], [2, 2], [1, 1], [1, 1], [3, 3]]


def test_a_models_code_never_shares_a_sandbox_with_a_tool():
    one, other, interpreter = (
        body("1", lifetime="run"),
        body("2", lifetime="run"),
        tool(builtin="python", lifetime="run"),
    )
    assert one.shared_state == other.shared_state != interpreter.shared_state
    assert body("1", lifetime="run", egress=["a.test"]).shared_state != one.shared_state


def test_an_idle_sandbox_is_ended_and_the_next_result_says_so(bubblewrap):
    kind = body(COUNT, lifetime="run", idle="1ms")
    call(kind)
    eventually(lambda: sandboxes.fleet().tick() or sandboxes.snapshot()["pool"]["kept"] == 0)
    assert call(kind, expects_state=True).notes == (STATE_LOST,)


def test_a_limit_ends_a_kept_sandbox_and_an_exception_does_not(bubblewrap):
    kind = body(f"eval(args.get('first', '0'))\n{COUNT}", lifetime="run")
    call(kind)
    assert STATE_ENDED not in call(kind, {"first": "1 / 0"}, expects_state=True).message
    assert call(kind, expects_state=True).value == [2, 2]
    assert STATE_ENDED in call(kind, {"first": "b'x' * 10**9"}, expects_state=True).message
    assert [call(kind, expects_state=True).notes for _ in range(2)] == [(STATE_LOST,), ()]


def test_only_so_many_sandboxes_are_kept(bubblewrap, fleet_with):
    fleet_with(SECONDKEY_MAX_KEPT_SANDBOXES="1")
    kind = body(COUNT, lifetime="run")
    assert [call(kind, run=run).value[0] for run in "aba"] == [1, 1, 1]


def keep(fleet, run, isolation="process"):
    loan = fleet.borrow(Profile(isolation), "acme", Keeping(run, "", 600))
    loan.give_back()
    return loan


def test_waiting_for_a_person_does_not_age_a_sandbox_for_up_to_a_week(bubblewrap):
    with closing(Fleet(Settings("tests", pool_size=0))) as fleet:
        box, starts = keep(fleet, "run").box, []
        for seconds in (2 * MAX_AGE, 2 * MAX_AGE, MAX_LIFE):
            fleet.kept.pause_only({"run"})
            box.born -= seconds
            box.waiting_since -= seconds
            fleet.kept.weed()
            starts.append(keep(fleet, "run").start)
        keep(fleet, "run").box.born -= MAX_AGE
        assert [*starts, keep(fleet, "run").start] == ["kept", "kept", "cold", "cold"]


def test_waiting_runs_are_kept_longest_but_leave_places_for_others(bubblewrap):
    with closing(Fleet(Settings("tests", pool_size=0, most_kept=2))) as fleet:
        for run in "abcd":
            keep(fleet, run)
            fleet.kept.pause_only("ab")
            assert run in fleet.kept.runs()
        assert fleet.kept.runs() == {"b", "d"}


def test_a_sandbox_that_fails_its_warming_up_is_not_lent(bubblewrap, monkeypatch):
    def fails(box):
        failed.append(box)
        raise Unavailable("No trial call.")

    failed = []
    monkeypatch.setattr(Box, "warm_up", fails)
    with closing(Fleet(Settings("tests", pool_size=1))) as fleet:
        fleet.borrow(Profile("process"), "acme").give_back()
        eventually(lambda: failed and not fleet.snapshot()["pool"]["starting"])
        assert fleet.snapshot()["pool"]["ready"] == 0


def test_a_sweep_from_elsewhere_ends_an_old_paused_container_only_if_its_worker_has_gone(
    docker_engine, monkeypatch
):
    with closing(Fleet(Settings("pause-tests", pool_size=0))) as fleet:
        _, forgotten = (keep(fleet, run, "container").box for run in "ab")
        fleet.kept.pause_only("ab")
        forgotten.channel.close()
        peer = reaper.Reaper("pause-tests")
        peer.labels[reaper.MACHINE] = "another machine"
        monkeypatch.setattr(reaper, "MAX_AGE", 0)
        peer.sweep(connect())
        eventually(lambda: not docker_engine.api.containers(all=True, filters={"name": forgotten.name}))
        assert keep(fleet, "a", "container").start == "kept"


def test_the_reaper_removes_a_dead_workers_containers_and_no_others(docker_engine):
    api, image = docker_engine.api, ensure_default_image()
    with subprocess.Popen(["true"]) as ended:
        pass
    with closing(Fleet(Settings("reaper-tests", pool_size=0))) as fleet:
        peer = {**fleet.ladder.reaper.labels, reaper.OWNER: "another worker"}
        labels = {
            "dead": {**peer, reaper.PROCESS: str(ended.pid)},
            "forgotten": fleet.ladder.reaper.labels,
            "living": {**peer, reaper.PROCESS: str(os.getpid())},
            "elsewhere": {**peer, reaper.PROCESS: str(ended.pid), reaper.MACHINE: "another machine"},
            "another instance": {**peer, reaper.PROCESS: str(ended.pid), reaper.INSTANCE: "another"},
        }
        made = {api.create_container(image, labels=each)["Id"]: name for name, each in labels.items()}
        loan = fleet.borrow(Profile("container"), "acme")
        fleet.tend()
        left = [each["Id"] for each in api.containers(all=True) if each["Id"] in made]
        assert api.inspect_container(loan.box.name)["State"]["Running"]
        loan.give_back()
    for container in left:
        api.remove_container(container)
    assert {made[container] for container in left} == {"living", "elsewhere", "another instance"}


def test_an_engine_that_hangs_or_restarts_gives_sandbox_unavailable_and_then_recovers(fleet_with):
    if not can_start_an_engine():
        lacking("root and dockerd, for an engine of its own")
    works, waits = (
        body(code, isolation="container", effect="write") for code in ("return 1", "time.sleep(600)")
    )
    with PrivateEngine() as engine:
        fleet_with(DOCKER_HOST=engine.host, SECONDKEY_SANDBOX_START_SECONDS="2", SECONDKEY_SANDBOX_POOL="1")
        ensure_default_image()

        def succeeds():
            return getattr(call(works), "value", None) == 1

        eventually(succeeds)
        eventually(lambda: sandboxes.fleet().tick() or sandboxes.snapshot()["pool"]["ready"])
        with engine.frozen():
            failure = call(works)
        assert (failure.code, failure.no_effect) == ("sandbox_unavailable", True)
        eventually(succeeds)

        with session(waits) as opened:
            eventually(lambda: getattr(opened.prepare(), "isolation", None))
            stopping = threading.Thread(target=engine.stop)
            stopping.start()
            failure = opened.run(None, "key")
        stopping.join()
        assert (failure.code, failure.no_effect) == ("sandbox_unavailable", False)
        assert call(works).code == "sandbox_unavailable"
        engine.start()
        eventually(succeeds)
        sandboxes.shut_down()
        eventually(lambda: engine.api.containers(all=True) == [])
