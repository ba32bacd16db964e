"""Reading shell lines. The coding policy's own test has hundreds more."""

import random
import shutil
import subprocess

import pytest

from dispatch.policy.cel.expressions import ExpressionError, expression
from dispatch.values.shell import functions as shell
from dispatch.values.shell.syntax import Unknowable, parse

pytestmark = pytest.mark.no_database


@pytest.mark.parametrize(
    ("line", "commands"),
    [
        ("git status && ls | wc -l", [["git", "status"], ["ls"], ["wc", "-l"]]),
        ("a; b & c || d\n(e) # f", [["a"], ["b"], ["c"], ["d"], ["e"]]),
        ("""g'i't "pu"sh a\\ b '' "x\\"y" \\\n z""", [["git", "push", "a b", "", 'x"y', "z"]]),
        ('echo "a $(rm x)" `id`', [["rm", "x"], ["id"], ["echo", "a $(rm x)", "`id`"]]),
        ("diff <(a) b", [["a"], ["diff", "<(a)", "b"]]),
        ("A=1 make", [["env", "A=1"], ["make"]]),
        ("env -u B A=1 nice -n 5 rm x", [["env", "-u", "B", "A=1"], ["nice", "-n", "5"], ["rm", "x"]]),
        ("env A=1", [["env", "A=1"], ["printenv"]]),
        ("sudo -u root timeout 5 rm x", [["sudo", "-u", "root"], ["timeout", "5"], ["rm", "x"]]),
        ("ls | xargs -n1 rm -f", [["ls"], ["xargs", "-n1"], ["rm", "-f", "$@"]]),
        ("""bash -lc 'a && sh -c "b c"'""", [["bash", "-lc"], ["a"], ["sh", "-c"], ["b", "c"]]),
        ("bash build.sh -c x", [["bash", "build.sh", "-c", "x"]]),
        ("eval 'a;' b", [["eval"], ["a"], ["b"]]),
        ("find . -exec rm {} +", [["find", ".", "-exec", "rm", "{}", "+"], ["rm", "{}"]]),
        ("if [ -f a ]; then b; else c; fi", [["test", "-f", "a"], ["b"], ["c"]]),
        ("for f in $(a); do b; done", [["env", "f=$@"], ["a"], ["b"]]),
        ("cat <<'E' | wc\n$(x)\nE\nls", [["cat"], ["wc"], ["ls"]]),
        ("echo 'é 日本'", [["echo", "é 日本"]]),
        ("", []),
    ],
)
def test_every_command_is_found(line, commands):
    assert shell.commands(line) == commands


@pytest.mark.parametrize(
    "line",
    [
        *("$X a", "$(which rm) a", "r* a", "{rm,a}", "$'\\x72m' a", 'bash -c "$X"', "eval $X", "a | sh"),
        *(
            "a | bash -s x",
            "a | bash /dev/stdin",
            "env -S 'rm a'",
            "xargs -I X X",
            "xargs sh -c",
            "xargs env",
        ),
        *("a 'b", "f() { a; }", "echo $((x))", "echo ${x@P}", "[[ -v x ]]", "a\rb", "find . -exec {} ';'"),
        # The parser reads each of these in another way than bash does.
        *(
            "r\\\nm a",
            "echo a\n\\rm x",
            "find . >/dev/null -delete",
            "echo `a \\`b\\``",
            "ls {x}>f",
            "ls \\ a",
        ),
        *("cat -<<E\nE", "cat <<E\n`rm a`\nE", "cat <<-E\n\t$(rm a)\n\tE"),
        *("a;" * 201, "( " * 500 + "a" + " )" * 500, "env " * 20 + "a", "a" * 50_001),
    ],
    ids=lambda line: line[:30],
)
def test_a_line_that_cannot_be_known_is_an_error_that_a_rule_can_ask_about_first(line):
    def value(source):
        return expression(source).evaluate({"args": {"command": line}})

    with pytest.raises(ExpressionError, match="cannot be known"):
        value("commands(args.command)")
    assert value("is_parsable(args.command) || is_literal(args.command)") is False


def test_redirections_say_which_write():
    found = expression("redirections(args.command)").evaluate(
        {"args": {"command": "a <in >out 2>&1; b 2>/dev/null; sh -c 'c >>log'; d >&both"}}
    )

    assert [(each["operator"], each["target"], each["writes"]) for each in found] == [
        *(("<", "in", False), (">", "out", True), (">&", "1", False), (">", "/dev/null", False)),
        *((">&", "both", True), (">>", "log", True)),
    ]


def test_paths_follow_cd_and_leave_out_patterns():
    call = {"command": "cd a && grep /api/ ../b <~/c", "cwd": "/w", "paths": ["/linked"]}

    assert shell.paths_in(call) == ["/linked", "/b", "/w", "/w/a", "/w/a/a", "/w/b", "/~/c"]


PIECES = [
    *(["p", "q", "r"] * 3 + [" "] * 9),
    *(
        "\n",
        "\t",
        ";",
        "&&",
        "||",
        "'",
        '"',
        "\\",
        "\\\n",
        "#",
        "(",
        ")",
        "{",
        "}",
        "{ ",
        "; }",
        "=",
        "!",
        "-",
    ),
    *("$", "$(", "`", "''", '""', "'p q'", '"q r"', "\\ ", "\\'", '\\"', "1", ",", "é", "[", "]", "\u00a0"),
    *(" 2>&1", " <<<", "<<E\n", "<<'E'\n", "\nE\n", "\nE", "E", " p ", "; q "),
]


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
def test_bash_runs_nothing_in_a_line_but_what_was_found(tmp_path):
    """With no PATH every command is missing, and bash hands its words to a function."""
    chance, lines, count = random.Random(1), {}, 800
    while len(lines) < count:
        line = "p" + "".join(chance.choices(PIECES, k=chance.randint(2, 12)))
        try:
            found = parse(line).commands
        except Unknowable:
            continue
        if not any(word.is_computed for words in found for word in words):
            lines[line] = [[word.text for word in words] for words in found]
    script = """PATH=/nonexistent; enable -n '['
        command_not_found_handle() { printf -v said '%s\\1' "$@"; printf '%s\\2' "$said" >&9; }
        while IFS= read -r -d '' line; do
            (eval "$line"; wait) </dev/null; printf '\\3' >&9
        done 9>&1 >/dev/null 2>&1"""
    given = "".join(f"{line}\0" for line in lines).encode()
    ran = subprocess.run(["bash", "-c", script], input=given, cwd=tmp_path, capture_output=True, check=True)

    surprises = [
        (line, words)
        for (line, found), output in zip(lines.items(), ran.stdout.decode().split("\3")[:-1], strict=True)
        for words in (command.split("\1")[:-1] for command in output.split("\2")[:-1])
        if words not in found and words[:1] != ["["]
    ]
    assert (surprises, ran.stdout.count(b"\2") > count / 2) == ([], True)
