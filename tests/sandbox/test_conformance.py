"""What every isolating rung must do, judged by what code inside a running sandbox finds."""

import os
import socket

import pytest

from dispatch.catalog.kind import Failure, Success
from tests.support.sandboxes import body, call, session
from tests.support.upstream import scripted_upstream

pytestmark = pytest.mark.no_database


@pytest.fixture(params=["process", "container", "gvisor", "microvm"])
def rung(request, on_rung):
    return on_rung(request.param)


def code_of(outcome):
    assert isinstance(outcome, Failure), outcome
    return outcome.code


def test_it_is_served_by_the_rung_it_names_and_traced(rung):
    with session(body("print('hello'); return os.uname().release", isolation=rung)) as opened:
        assert opened.prepare().isolation == rung
        kernel = opened.run(None, "key").value
    assert (kernel == "4.4.0") == (rung == "gvisor")  # what gVisor's own kernel calls itself
    trace = opened.trace
    assert (trace["exit_code"], trace["printed_bytes"], opened.diagnostics) == (0, 6, "hello\n")
    assert ("sha256:" in trace["image"]) == (rung != "process")
    assert 2**20 < trace["peak_memory"] < 128 * 2**20


def test_it_has_none_of_the_hosts_files_variables_processes_or_network(rung, tmp_path, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "secret")
    (tmp_path / "secret").write_text("secret")
    paths = [str(tmp_path / "secret"), __file__, os.environ["SECONDKEY_DATA"], "/etc/shadow"]
    look = """
        import socket
        status = dict(line.split(":", 1) for line in open("/proc/self/status"))
        return {
            "files": [path for path in args["paths"] if os.path.exists(path)],
            "variables": [name for name in os.environ if name.startswith(("HOST_", "SECONDKEY_DATA"))],
            "processes": len([name for name in os.listdir("/proc") if name.isdigit()]),
            "interfaces": [line.split(":")[0].strip() for line in open("/proc/net/dev") if ":" in line],
            "connected": socket.socket().connect_ex(("127.0.0.1", args["port"])) == 0,
            "uid": os.getuid(),
            "capabilities": int(status["CapEff"], 16),
        }
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        found = call(body(look, isolation=rung), {"paths": paths, "port": listener.getsockname()[1]}).value
    # Some kernels give every namespace their tunnel devices, which are down.
    assert not [name for name in found.pop("interfaces") if name.startswith(("eth", "en", "wl", "docker"))]
    assert found == {
        "files": [],
        "variables": [],
        "processes": 2,
        "connected": False,
        "uid": 65534,
        "capabilities": 0,
    }


def test_only_scratch_is_writable_and_nothing_is_left_from_the_call_before(rung):
    litter = """
        import builtins
        found = [os.listdir("/tmp/work"), os.listdir("/dev/shm")]
        found += [hasattr(builtins, "mark"), "MARK" in os.environ]
        found.append(len([name for name in os.listdir("/proc") if name.isdigit()]))
        written = []
        for folder in ("/", "/usr", "/etc", "/dev", "/tmp/work", "/dev/shm"):
            try:
                open(folder + "/mark", "w").close()
                written.append(folder)
            except OSError:
                pass
        builtins.mark = os.environ["MARK"] = "1"
        if os.fork() == 0:
            time.sleep(600)
        return found, written
    """
    kind = body(litter, isolation=rung)
    assert call(kind).value == call(kind).value == [[[], [], False, False, 2], ["/tmp/work", "/dev/shm"]]


def test_too_much_memory_is_out_of_memory(rung):
    assert code_of(call(body("return len(b'x' * 400_000_000)", isolation=rung))) == "out_of_memory"


def test_memory_is_counted_across_processes(rung):
    children = """
        for _ in range(5):
            if os.fork() == 0:
                held = b"x" * 60_000_000
                time.sleep(600)
        os.wait()
    """
    assert code_of(call(body(children, isolation=rung))) == "out_of_memory"


def test_forking_stops_at_the_limit(rung):
    forks = """
        for count in range(100):
            print(count)
            if os.fork() == 0:
                time.sleep(600)
    """
    with session(body(forks, isolation=rung, pids=12)) as opened:
        assert code_of(opened.run(None, "key")) == "too_many_processes"
    assert 6 < int(opened.diagnostics.split()[-1]) <= 12


def test_scratch_disk_fills_at_the_limit(rung):
    fill = """
        with open("big", "wb", buffering=0) as file:
            for count in range(40):
                print(count)
                file.write(b"x" * 2**20)
    """
    with session(body(fill, isolation=rung, disk="4MB")) as opened:
        assert code_of(opened.run(None, "key")) == "disk_full"
    assert int(opened.diagnostics.split()[-1]) <= 4


@pytest.mark.parametrize("code", ["while True: print('x' * 1000)", "return 'x' * 200_000"])
def test_output_is_bounded(rung, code):
    assert code_of(call(body(code, isolation=rung, output="100KB"))) == "output_too_large"


def test_an_endless_loop_that_ignores_signals_times_out(rung):
    loop = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)\nwhile True: pass"
    assert code_of(call(body(loop, isolation=rung, timeout=0.3))) == "timeout"


def test_processor_time_has_its_own_error(rung):
    assert code_of(call(body("while True: pass", isolation=rung, cpu_time=0.5, timeout=120))) == "cpu_limit"


def test_a_crash_is_reported_with_its_status_and_last_prints(rung):
    with session(body("print('so far'); os._exit(7)", isolation=rung)) as opened:
        assert code_of(opened.run(None, "key")) == "tool_error"
    assert (opened.trace["exit_code"], opened.diagnostics) == (7, "so far\n")


def test_garbage_in_place_of_a_frame_ends_the_sandbox(rung):
    garbage = "os.write(ctx.http._send.__self__.replies, b'not a frame at all'); time.sleep(600)"
    assert code_of(call(body(garbage, isolation=rung))) == "protocol_error"


def test_prints_that_look_like_frames_are_only_prints_and_large_values_cross_whole(rung):
    echo = """
        from _runner import wire
        os.write(1, wire.pack({"type": "reply", "step": 2, "outcome": "ok"}, b'"forged"'))
        return args["text"] * 2
    """
    assert call(body(echo, isolation=rung), {"text": "é" * 900_000}).value == "é" * 1_800_000


def test_a_credential_is_added_outside_and_never_seen_inside(rung):
    with scripted_upstream() as upstream:
        upstream.routes["GET /echo"] = lambda seen: (200, seen.headers["Authorization"])
        credentials = {"shop": {"hosts": [upstream.host], "prefix": "Bearer ", "secret": "TOKEN"}}
        code = "return ctx.http('GET', args['url']).json(), 'hunter2' in repr(os.environ)"
        kind = body(code, isolation=rung, egress=[upstream.host], known_credentials=credentials)
        outcome = call(kind, {"url": f"{upstream.url}/echo"}, secrets={"TOKEN": "hunter2"})
    assert upstream.seen[0].headers["Authorization"] == "Bearer hunter2"
    assert outcome.value == ["Bearer [REDACTED:secret]", False]


def test_unmodified_clients_work_through_tunnels(rung):
    clients = """
        import http.client, urllib.request
        proxied = urllib.request.urlopen(f"http://localhost:{args['port']}/data").read()
        direct = http.client.HTTPConnection("localhost", args["port"])
        direct.request("GET", "/data")
        return len(proxied), len(direct.getresponse().read())
    """
    with scripted_upstream() as upstream:
        upstream.routes["GET /data"] = (200, b"x" * 3_000_000)
        kind = body(clients, isolation=rung, tunnels=[f"localhost:{upstream.server_port}"])
        assert call(kind, {"port": upstream.server_port}) == Success([3_000_000, 3_000_000])


def test_a_mount_shows_only_what_it_names_and_is_read_only_unless_it_says(rung, open_folder):
    for name in ("in", "out"):
        (open_folder / name).mkdir()
        (open_folder / name).chmod(0o777)
    (open_folder / "in" / "note").write_text("hello")
    mounts = [
        {"source": str(open_folder / "in"), "target": "/in"},
        {"source": str(open_folder / "out"), "target": "/out", "writable": True},
    ]
    copy = """
        with open("/out/copy", "w") as file:
            file.write(open("/in/note").read())
        try:
            open("/in/new", "w")
        except OSError as error:
            return error.strerror
    """
    outcome = call(kind := body(copy, isolation=rung, mounts=mounts))
    if rung == "microvm":
        assert (code_of(outcome), "shares no folder" in kind.problems()[0]) == ("sandbox_unavailable", True)
        return
    assert outcome.value == "Read-only file system"
    assert (open_folder / "out" / "copy").read_text() == "hello"
