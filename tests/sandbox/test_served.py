"""Sandboxes behind the real server, worker and command line."""

import json
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import psycopg
import pytest
from click.testing import CliRunner

from dispatch.kinds.sandboxed.session import STATE_LOST
from sandbox.box import Box
from sandbox.docker.images import ensure_default_image
from secondkey.cli import main
from tests.support.clients import AgentClient
from tests.support.images import image_with
from tests.support.needs import lacking
from tests.support.ports import free_port
from tests.support.postgres import Postgres, new_database, postgres_programs
from tests.support.processes import Instance, Process
from tests.support.sandboxes import call, tool
from tests.support.waiting import eventually

pytestmark = pytest.mark.no_database  # nothing here depends on which database it is

EVAL = "import os, time\ndef run(args, ctx): return eval(args['code'])"
CODE = {"type": "object", "properties": {"code": {"type": "string"}}}


def catalog_of(**tools):
    entries = {
        name: {"effect": "read", "python": "tool.py", "input": CODE, **entry} for name, entry in tools.items()
    }
    return {"version": 1, "tools": entries, "rules": [{"name": "all", "then": "allow"}]}


def secondkey(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments])


def test_a_built_requirement_reaches_a_database_through_a_tunnel(docker_engine, cast):
    if not postgres_programs():
        lacking("PostgreSQL's server programs")
    needs = ["psycopg[binary]>=3.2,<4"]
    with Postgres() as server:
        sandbox = {"requirements": needs, "tunnels": [f"localhost:{server.port}"]}
        cast.apply(catalog_of(ask={"sandbox": sandbox}), {"tool.py": f"import psycopg\n{EVAL}"})
        built = secondkey("sandbox", "build", "--tenant", cast.tenant)
        if "Could not install" in built.output:
            lacking("a package index that has psycopg")
        assert "for ask" in built.output
        # A command has the packages too.
        argv = ["python3", "-c", "import psycopg; print(psycopg.apilevel)"]
        assert call(tool(command=argv, isolation="container", requirements=needs)).value == 2.0

        url = server.url.replace("127.0.0.1", "localhost")
        code = f"psycopg.connect('{url}').execute('SELECT current_user').fetchone()[0]"
        assert cast.agent.call("ask", {"code": code})["data"] == "postgres"


def test_an_approval_binds_the_image(docker_engine, cast):
    image = image_with(docker_engine.api, ensure_default_image(), "cat", tag=cast.tenant)
    entry = {"effect": "write", "high_impact": True, "sandbox": {"image": image}}
    cast.apply(catalog_of(write=entry), {"tool.py": EVAL})
    held = cast.agent.call("write", {"code": "1"})
    image_with(docker_engine.api, ensure_default_image(), "bash", tag=cast.tenant)
    assert cast.reviewer.approve(held).status_code == 200
    again = cast.back_in_review(held)
    assert again["status"] == "pending_approval"
    assert again["approval"]["digest"] != held["approval"]["digest"]


def test_a_tool_whose_image_is_not_built_fails_and_doctor_says_what_to_do(docker_engine, cast, monkeypatch):
    monkeypatch.setattr("sandbox.rungs.trials.TRIALS", ())  # they have their own test
    needs = {"requirements": ["not-built"]}
    cast.apply(
        catalog_of(unbuilt={"sandbox": needs}, other={"sandbox": {"env": {"A": {"secret": "UNSET"}}}}),
        {"tool.py": EVAL},
    )
    assert cast.agent.call("unbuilt", {"code": "1"})["error"]["code"] == "sandbox_unavailable"
    report = secondkey("doctor", "--tenant", cast.tenant)
    assert report.exit_code == 1
    assert all(
        advice in report.output for advice in ("secondkey sandbox build", "secret set UNSET", "2 faults")
    )

    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("UV_OFFLINE", "1")
    built = secondkey("sandbox", "build", "--tenant", cast.tenant)
    assert (built.exit_code, "Could not install not-built" in built.output) == (1, True)


def test_doctor_tries_each_limit_and_notices_one_that_does_not_hold(
    bubblewrap, tenant, fleet_with, monkeypatch, tmp_path
):
    fleet_with(DOCKER_HOST=f"unix://{tmp_path}/absent.sock")
    real = Box.boot
    monkeypatch.setattr(
        Box,
        "boot",
        lambda box, timeout, rlimits, **options: real(
            box, timeout, rlimits={"RLIMIT_DATA": 2**27}, **options
        ),
    )
    output = secondkey("doctor", "--tenant", tenant).output
    assert "process: held for files and network, timeout, memory, cpu_time, disk, output" in output
    assert "FAULT   process, pids: the limit did not hold" in output
    assert "absent  container: No Docker engine answers" in output


def test_a_runs_calls_find_their_sandbox_among_workers_and_hear_when_it_is_lost(bubblewrap, tmp_path):
    if not (postgres_programs() and shutil.which("redis-server")):
        lacking("PostgreSQL's server programs and redis-server")
    catalog = catalog_of(kept={"sandbox": {"isolation": "process", "lifetime": "run"}})
    (tmp_path / "secondkey.yaml").write_text(json.dumps(catalog))
    (tmp_path / "tool.py").write_text(EVAL)
    port, numbers = free_port(), count()
    redis = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with Postgres() as database, Process(redis, cwd=tmp_path) as broker:
        broker.says("Ready to accept")
        scaled = {
            "SECONDKEY_DATABASE_URL": new_database(database.url),
            "SECONDKEY_REDIS_URL": f"redis://127.0.0.1:{port}",
        }
        with Instance(tmp_path, **scaled) as instance:
            agent = AgentClient(
                instance.url, instance.run("agent", "add", "agent", "--acts-for", "*").stdout.strip()
            )
            first = instance.start("worker")
            instance.serve("--config", "secondkey.yaml")

            def add_a_file(run):
                code = f"open('{next(numbers)}', 'w') and len(os.listdir())"
                return agent.call("kept", {"code": code}, run=run, wait=150)

            assert add_a_file("ours")["data"] == 1
            instance.start("worker").says("is ready")
            assert [add_a_file("ours")["data"] for _ in range(8)] == list(range(2, 10))
            assert add_a_file("another")["data"] == 1
            first.stop()
            with psycopg.connect(scaled["SECONDKEY_DATABASE_URL"]) as rows:  # saves waiting for its lease
                rows.execute("UPDATE dispatch_worker SET seen_at = seen_at - interval '1 hour'")
            after = add_a_file("ours")
    assert (after["data"], STATE_LOST in after["content"]) == (1, True)


def descendants(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [
        each for path in lists for child in map(int, words(path)) for each in (child, *descendants(child))
    ]


def words(path):
    with suppress(OSError):
        return path.read_text().split()
    return []


@pytest.mark.timeout(600)
def test_after_500_mixed_calls_and_a_kill_nothing_remains(docker_engine, bubblewrap, tmp_path):
    api, scratch = docker_engine.api, tmp_path / "scratch"
    scratch.mkdir()
    rungs = ("none", "process", "container")
    tools = {rung: {"sandbox": {"isolation": rung}, "timeout": 600} for rung in rungs}
    tools |= {
        "kept": {"sandbox": {"lifetime": "run"}},
        "slow": {"sandbox": {"isolation": "process"}, "timeout": 0.05},
    }
    (tmp_path / "secondkey.yaml").write_text(json.dumps(catalog_of(**tools)))
    (tmp_path / "tool.py").write_text(EVAL)
    litter = "open('file', 'w').write('x') and (os.fork() or time.sleep(600)) and 1"
    endings = {
        litter: None,
        "1 / 0": "tool_error",
        "b'x' * 10**9": "out_of_memory",
        "os._exit(1)": "tool_error",
    }
    calls = [
        (rung, code, error) for rung in (*rungs, "process", "none") for code, error in endings.items()
    ] * 4
    calls += [("slow", "time.sleep(600)", "timeout")] * 20
    calls += [("kept", "1 / 0", "tool_error"), *[("kept", "open('file', 'w').write('x')", None)] * 3] * 100
    before = {each["Id"] for each in api.containers(all=True)}

    def ours():
        return [each for each in api.containers(all=True) if each["Id"] not in before]

    with Instance(tmp_path, TMPDIR=str(scratch), SECONDKEY_SANDBOX_POOL="1") as instance:
        agent = AgentClient(
            instance.url, instance.run("agent", "add", "agent", "--acts-for", "*").stdout.strip()
        )
        server = instance.serve("--config", "secondkey.yaml")

        def error_of(number):
            name, code, _ = calls[number]
            answer = agent.call(name, {"code": f"{code} # {number}"}, run=f"run-{number % 3}", wait=150)
            return (answer["error"] or {}).get("code")

        with ThreadPoolExecutor(3) as pool:
            assert Counter(pool.map(error_of, range(500))) == Counter(error for *_, error in calls)

        # It dies with sandboxes in the pool, kept by runs, and busy in code that holds the interpreter lock.
        for rung in rungs:
            agent.call(rung, {"code": "os.fork() and 0 or sum(range(10**12))"}, wait=0)
        eventually(lambda: len(ours()) == 5 and all(each["State"] == "running" for each in ours()))
        eventually(lambda: len([each for each in ours() if len(api.top(each)["Processes"]) == 3]) == 1)
        processes = descendants(server.popen.pid)
        processes += [int(row[1]) for each in ours() for row in api.top(each)["Processes"]]
        folders = [Path(f"/proc/{pid}/cwd").resolve() for pid in descendants(server.popen.pid)]
        folders = [folder.parent for folder in folders if "secondkey-tool-" in str(folder)]
        assert len(folders) >= 2
        server.kill()

    eventually(lambda: ours() == [])
    eventually(lambda: all(words(Path(f"/proc/{pid}/stat"))[2:3] in ([], ["Z"]) for pid in processes))
    assert [path for path in (*folders, *scratch.iterdir()) if path.exists()] == []
