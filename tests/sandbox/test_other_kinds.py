"""`command` tools and the code interpreter."""

from dataclasses import replace

import pytest

from dispatch.catalog.kind import Attachment
from dispatch.catalog.registry import kind_of
from dispatch.catalog.schema.document import Bundle
from tests.support.images import image_of
from tests.support.sandboxes import call, session, tool
from tests.support.upstream import scripted_upstream

pytestmark = [pytest.mark.no_database, pytest.mark.usefixtures("bubblewrap")]


@pytest.fixture(scope="module")
def shell_image(docker_engine):
    return image_of(docker_engine.api, "bash", "cat", changes=["VOLUME /data", 'ENTRYPOINT ["absent"]'])


def shell(script, **entry):
    return tool(command=["bash", "-c", script], **entry)


def interpret(code, **entry):
    return call(on_process(**entry), {"code": code})


def on_process(**entry):
    kind = tool(builtin="python", **entry)
    kind.profile = replace(kind.profile, prefer="")  # to be quick; the preference has its own test
    return kind


def test_a_command_gets_json_and_gives_json_or_text_with_no_shell():
    arguments = {"text": "$(echo no); é" * 20_000}
    assert call(tool(command=["cat"]), arguments).value == arguments
    assert call(tool(command=["echo", "$HOME; true"]), arguments).value == "$HOME; true\n"
    assert call(shell("echo $SECONDKEY_CONTEXT")).value["idempotency_key"] == "key-1"


@pytest.mark.parametrize(
    ("command", "code", "no_effect"),
    [
        (["absent-program"], "tool_error", True),
        (["bash", "-c", "echo db.internal >&2; exit 3"], "tool_error", False),
        (["bash", "-c", """echo '{"error": {"code": "gone"}}'; exit 1"""], "tool_error", False),
        (["bash", "-c", """echo '{"error": {"code": "gone", "no_effect": true}}'; exit 1"""], "gone", True),
        (["yes"], "output_too_large", False),
        (["bash", "-c", "head -c 5000000 /dev/zero > file"], "disk_full", False),
    ],
)
def test_a_command_that_fails_has_no_effect_only_if_it_never_started_or_says_so(command, code, no_effect):
    failure = call(tool(command=command, effect="write", disk="2MB", output="1MB"))
    assert (failure.code, failure.no_effect, "db.internal" in failure.message) == (code, no_effect, False)


@pytest.mark.parametrize("rung", ["container", "gvisor"])
def test_an_image_without_python_runs_commands_and_has_tunnels(on_rung, shell_image, rung):
    with scripted_upstream() as upstream:
        upstream.routes["GET /"] = (200, b"hello")
        port = upstream.server_port
        script = f"""
            command -v python3; : 2>/dev/null > /data/file && echo the volume is writable
            exec 3<>/dev/tcp/localhost/{port}; printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3
            exec 3<>/dev/tcp/127.0.0.1/${{HTTPS_PROXY##*:}}
            printf 'CONNECT localhost:{port} HTTP/1.1\\r\\n\\r\\nGET / HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3
        """
        output = call(
            shell(script, isolation=on_rung(rung), image=shell_image, tunnels=[f"localhost:{port}"])
        ).value
    assert output.startswith("HTTP/1.0 200")
    assert (output.count("hello"), output.count("Connection established")) == (2, 1)


def test_a_python_tool_in_an_image_without_python_says_why_it_cannot_start(shell_image):
    with session(tool("def run(args, ctx): pass", isolation="container", image=shell_image)) as opened:
        assert opened.prepare().code == "sandbox_unavailable"
    assert "python3" in opened.diagnostics


def test_the_interpreter_gives_output_a_value_and_files():
    code = "print('hi'); open('a.csv', 'w').write('x,y'); open('b.png', 'wb').write(b'\\x89PNG'); 6 * 7"
    outcome = interpret(code)
    files = [{"name": "a.csv", "bytes": 3, "text": "x,y"}, {"name": "b.png", "bytes": 4}]
    assert outcome.value == {"output": "hi\n", "result": "42", "files": files}
    assert outcome.attachments == (Attachment("image/png", b"\x89PNG", "b.png"),)


def test_the_interpreter_saves_open_figures_and_one_that_cannot_be_drawn_fails_only_its_own_call():
    # A stand-in for matplotlib, which is slow to install.
    code = """
import sys, types
figures = [lambda path: path.write_bytes(b"\\x89PNG")]
sys.modules["matplotlib.pyplot"] = types.SimpleNamespace(
    get_fignums=lambda: figures,
    figure=lambda save: types.SimpleNamespace(savefig=save),
    close=lambda _: figures.clear(),
)
"""
    drawn, broken, after = (
        interpret(each, lifetime="run") for each in (code, "figures.append(lambda _: 1 / 0)", "6 * 7")
    )
    assert drawn.attachments == (Attachment("image/png", b"\x89PNG", "plot-1.png"),)
    assert (broken.code, broken.message.split(".")[0]) == ("code_error", "A figure could not be drawn")
    assert after.value["result"] == "42"


def test_a_file_that_cannot_be_read_does_not_cost_the_interpreter_its_answer():
    code = (
        "import os; os.mkdir('d'); open('d/a', 'w'); open('b', 'w'); os.chmod('d', 0o400); os.chmod('b', 0)"
    )
    assert interpret(code).value["files"] == []


def test_the_interpreter_marks_what_it_leaves_out():
    value = interpret("print('x' * 90_000); open('big', 'w').write('x' * 90_000)", output="100KB").value
    assert "bytes are left out here" in value["output"]
    assert "left_out" in value["files"][0]


def test_an_error_in_the_models_code_names_its_line_and_no_other_frame():
    failure = interpret("print('so far')\nimport json\njson.loads('{')")
    assert (failure.code, failure.message.split(":")[0]) == ("code_error", "JSONDecodeError on line 3")
    assert failure.message.endswith("so far\n")
    assert ".py" not in failure.message
    assert interpret("1 +").message.startswith("SyntaxError on line 1")


def test_the_interpreter_keeps_state_for_a_run_and_returns_each_file_once():
    first, second = (
        interpret(code, lifetime="run").value for code in ("x = open('a', 'w').write('12')", "x")
    )
    assert (len(first["files"]), second["result"], second["files"]) == (1, "2", [])


def test_a_reading_interpreter_gets_no_credential_and_cannot_post():
    with scripted_upstream() as upstream:
        known = {"shop": {"hosts": [upstream.host], "secret": "TOKEN"}}
        code = f"http('GET', '{upstream.url}'); http('POST', '{upstream.url}')"
        assert "Only GET" in interpret(code, egress=[upstream.host], known_credentials=known).message
    assert [(seen.method, "Authorization" in seen.headers) for seen in upstream.seen] == [("GET", False)]


@pytest.mark.parametrize(
    ("runtime", "isolation", "warnings"), [("runsc", "gvisor", 0), ("absent", "container", 1)]
)
def test_the_interpreter_prefers_gvisor_and_warns_without_it(
    on_rung, fleet_with, runtime, isolation, warnings
):
    on_rung(isolation)
    fleet_with(SECONDKEY_GVISOR_RUNTIME=runtime)
    with session(tool(builtin="python", isolation="container"), {"code": "1"}) as opened:
        confinement = opened.prepare()
        assert opened.run(None, "key").value["result"] == "1"
    assert (confinement.isolation, len(confinement.openings)) == (isolation, warnings)


@pytest.mark.parametrize(("runtime", "served"), [("runsc", True), ("absent", False)])
def test_the_interpreter_needs_gvisor_unless_the_file_names_another_rung(
    on_rung, fleet_with, runtime, served
):
    on_rung("gvisor" if served else "container")
    fleet_with(SECONDKEY_GVISOR_RUNTIME=runtime)
    stored = '{"config": {"version": 1, "tools": {"it": {"effect": "read", "builtin": "python"}}}}'
    with session(kind_of("it", Bundle.model_validate_json(stored)), {"code": "1"}) as opened:
        found = opened.prepare()
    if served:
        assert found.isolation == "gvisor"
    else:
        assert (found.code, "(gvisor) is not set up" in found.message) == ("sandbox_unavailable", True)
