import json

import pytest
from django.test import override_settings

from dispatch.catalog.problems import BadFile, Problem
from dispatch.configuring.checks.advice import advice, prompt_costs
from dispatch.configuring.importers.writing import as_yaml
from dispatch.configuring.load import load, load_file
from dispatch.configuring.loading.reading import Document
from dispatch.values.names import portable_name
from dispatch.values.paths import leaves
from tests.support.catalogs import taking, write_config
from tests.support.needs import outside_data

pytestmark = pytest.mark.no_database

READ = {"effect": "read", "mock": {}}
REFUND = {"effect": "write", "mock": {}, "input": taking(cents="integer", rate="number", why="string")}
REFUND["input"]["properties"]["why"]["enum"] = ["late", "broken"]


@pytest.fixture
def faults(tmp_path, monkeypatch):
    """The problems of a file, given as its bytes, its text or its sections."""
    monkeypatch.chdir(tmp_path)

    def load(content=None, **sections):
        if content is None:
            name = write_config(tmp_path, **sections).name
        else:
            name = "s.yaml"
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        try:
            load_file(name)
        except BadFile as refusal:
            return list(refusal.problems)
        return []

    return load


def test_every_fault_of_form_is_listed_with_its_line_and_the_nearest_name(faults):
    assert faults("""\
version: 1
tools:
  http:
    efect: read
    timeout: soon
    http: {url: "https://a.example", inspect: {url: "https://a.example", sumary: x}}
rules:
  - name: a
    then: hold
    approvers: {grup: finance}
  - {name: b, tools: refund}
budget: []
""") == [
        "s.yaml:4: tools.http.efect: unknown key; did you mean effect?",
        "s.yaml:5: tools.http.timeout: write it like 30s, 15m, 4h or 7d",
        "s.yaml:6: tools.http.http.inspect.sumary: unknown key; did you mean summary?",
        "s.yaml:10: rules[0].approvers.grup: unknown key; did you mean group?",
        "s.yaml:11: rules[1].tools: must be a list, like [a, b]",
        "s.yaml:11: rules[1].then: is required",
        "s.yaml:12: budget: unknown key; did you mean budgets?",
    ]


def test_json_and_yaml_agree_on_every_line(tmp_path):
    value = {"a": [1, {'b": [\\': [[], {}, "]"]}, [None, "x"]], "\u00e9": {"0": ":", "c": [-1.5]}}
    text = json.dumps(value, indent=1)
    places = [Problem(path, "here") for path, _ in leaves(value)] + [Problem(("a", 9), "absent")]
    as_json = Document(tmp_path / "s", text.encode()).describe(places)
    assert as_json == Document(tmp_path / "s", f"{text} # now it is only YAML".encode()).describe(places)
    assert as_json[-1].endswith("s:19: \u00e9.c[0]: here")


@pytest.mark.parametrize("comment", ["// a, b", "/* a\n b */", "# a"])
def test_comments_in_json_change_nothing(tmp_path, comment):
    text = f'{{ {comment}\n"a": ["http://x/#y", {comment}\n"/* z */",], "b": 1}}'
    document = Document(tmp_path / "s.json", text.encode())
    assert document.value == {"a": ["http://x/#y", "/* z */"], "b": 1}
    assert f"s.json:{text.count(chr(10)) + 1}: b" in document.describe([Problem(("b",), "here")])[0]


@pytest.mark.parametrize("text", ['{"a": 1\n"b": 2}', '{\n"a": tru}', "{\n'a': 1}"])
def test_broken_json_is_told_of_as_json(tmp_path, text):
    with pytest.raises(BadFile, match=r"s\.json:2: is not valid JSON: Expecting"):
        Document(tmp_path / "s.json", text.encode())


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('a: "\\ud83d\\ude00"', "\U0001f600"),  # these two are beyond the quicker parser
        ("a: |\n  \tx\n", "\tx\n"),
        ("a: [1,200, 0.5, 1e3, 0o17, 1_000, ~, 'true']", [1, 200, 0.5, 1000.0, 15, 1000, None, "true"]),
        ("%YAML 1.1\n---\na: [no, 010]", [False, 8]),
        ("é: 😀\na: {b: 1, c: , d: null}", {"b": 1, "c": None, "d": None}),
    ],
)
def test_yaml_means_the_same_whichever_parser_reads_it(tmp_path, text, value):
    assert Document(tmp_path / "s.yaml", text.encode()).value["a"] == value


def test_what_an_import_writes_reads_back_the_same(tmp_path):
    texts = [
        "1e3",
        "0o7",
        "08",
        "1_0",
        "no",
        "~",
        "",
        "<<",
        "=",
        "a, b",
        "a: b",
        " a\n\tb ",
        "😀\x85",
        "1,000",
        "-",
    ]
    value = {"each": [{text: text} for text in texts], "all": texts, "others": [1e22, 1e-7, None, True, {}]}
    assert Document(tmp_path / "s.yaml", as_yaml(value).encode()).value == value


def test_json_has_lines_too_even_when_indented_with_tabs(tmp_path):
    (tmp_path / "s.json").write_text('{\n\t"version": 1,\n\t"rule": []\n}')
    with pytest.raises(BadFile, match=r"s\.json:3: rule: unknown key; did you mean rules"):
        load_file(tmp_path / "s.json")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("version: 1\nrules: []\nrules: []", "s.yaml:3: the key rules is repeated; it is first on line 2"),
        ('{"version": 1,\n"version": 1}', "s.yaml:2: the key version is repeated"),
        ("", "must be a mapping"),
        ("version:\xa01\ntools: {}", "no-break space"),
        ("version:\xa01\n\ntools: {}", "no-break space"),
        ("```yaml\nversion: 1\n```", "remove the ``` lines"),
        ("version: 1\ntoolsets: {all: [*]}", "put '...' around a value that starts with *"),
        ("version: 1\nx: {url: https://a.example/{id}}", "or holds brackets"),
        ("version: 2", "version: must be 1"),
        ("version: 1\n---\nversion: 1", "s.yaml:2: expected a single document"),
        ("version: 1\ntools:\n\ta: 1", "indent with spaces"),
        ("version: 1\nrules:\n- when: a ? b : c", "s.yaml:3: mapping values are not allowed"),
        ("version: 1\nrules:\n- when: !has(args.x)", "s.yaml:3: the tag !has(args.x) is not supported"),
        ("version: 1\nretention: .inf", "s.yaml:2: .inf is not a value that JSON can hold"),
        ('{"version": 1, "retention": NaN}', "s.yaml:1: NaN is not a value that JSON can hold"),
        ("version: 1\nbudgets:\n- {name: a, limit: 50,000}", "s.yaml:3: a comma splits this number in two"),
        ("version: 1\nbudgets:\n- {limit: 1,250.50, name: a}", "s.yaml:3: a comma splits this number in two"),
        ("version: 1\nx: {enum: [500, 1,000]}", "s.yaml:2: a comma splits this number in two"),
        (
            "version: 1\nrules:\n- {message: Too much, ask again}",
            "s.yaml:3: inside {...} a comma ends a value",
        ),
        ("version: 1\nrate_limits:\n- requests: 1,000\n  window: 1m", "with no separators"),
        ('version: 1\nx: "a\\0"', "s.yaml:2: text may not hold NUL"),
        ("version: 1\nx: \x07", "s.yaml:2: unacceptable character"),
        ("version: 1\nx: &a [*a]", "contains itself"),
        pytest.param("x: " + "[" * 400 + "]" * 400, "nested", id="deep"),
        (b"version: 1\n# caf\xe9", "s.yaml:2: is not UTF-8 or UTF-16 text"),
        ("version: 1\nrules:\n- name: a\n  roles:\n  then: allow", "s.yaml:4: rules[0].roles: has no value"),
        ("version: 1\ncredentials:\n  c: {hosts: [a.example]}", "give it a secret"),
        ("version: 1\ncredentials:\n  c: {hosts: ['https://a'], secret: S}", "is not a host and port"),
    ],
)
def test_a_faulty_file_says_where_and_why(faults, content, message):
    (problem,) = faults(content)
    assert message in problem


def test_infinity_in_json_is_refused_and_not_read_as_text(faults):
    (problem,) = faults(tools={"it": READ | {"mock": {"result": float("inf")}}})
    assert "Infinity is not a value that JSON can hold" in problem


def test_aliases_cannot_multiply_without_bound(faults, monkeypatch):
    monkeypatch.setattr("dispatch.configuring.loading.yaml_text.MAX_VALUES", 1000)
    levels = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))
    assert "more than 1,000 values" in faults(f"a0: &a0 x\n{levels}")[0]


def test_yaml_is_read_as_json_would_be(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &a {x: no, y: 2026-01-02}\nb: {y: 010, <<: *a}\n200: 1:30")
    assert Document(tmp_path / "a.yaml").value == {
        "a": {"x": "no", "y": "2026-01-02"},
        "b": {"x": "no", "y": 10},
        "200": "1:30",
    }


def test_a_section_with_nothing_in_it_is_absent(faults):
    assert faults("version: 1\ntools:\n  # none yet\n") == []


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        ({"effect": "read"}, "this has none"),
        (READ | {"external": True}, "this has external and mock"),
        (READ | {"input": {"type": "objekt"}}, "tools.it.input: type: must be one of string, integer"),
        (READ | {"input": {"properties": {"a": {"required": True}}}}, "as in required: [order]"),
        (READ | {"output": {"$ref": "https://a.example/s"}}, "tools.it.output: $ref"),
        (READ | {"sandbox": {"pids": 32}}, "do not run in a sandbox"),
        (READ | {"conditional": True}, "only a write can be conditional"),
        (REFUND | {"conditional": True}, "it needs an inspection"),
        (
            REFUND | {"authorize": "resource.owner == principal.id"},
            "reads resource, which needs an inspection",
        ),
        (REFUND | {"authorize": "result.ok"}, "reads result, which is not known here"),
        (REFUND | {"authorize_result": "result.owner == principal.name"}, "principal has only id"),
        ({"effect": "read", "python": "gone.py"}, "tools.it.python: gone.py: cannot be read"),
        ({"effect": "read", "python": "bad.py"}, "line 2"),
    ],
)
def test_a_faulty_tool_is_refused(faults, tmp_path, tool, message):
    (tmp_path / "bad.py").write_text("def run(args, ctx):\n    return (\n")
    (problem,) = faults(tools={"it": tool})
    assert message in problem


def test_names_must_be_usable_and_distinct_for_every_provider(faults):
    assert "a name is up to 128" in faults(tools={"get*": READ})[0]
    assert "both it and a.b" in faults(tools={"a.b": READ, portable_name("a.b"): READ})[0]


@override_settings(MAX_TOOLS=1)
def test_the_limit_on_tools_is_refused_by_name(faults):
    assert "SECONDKEY_MAX_TOOLS" in faults(tools={"a": READ, "b": READ})[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"name": "a:b"}, "no colon"),
        ({"tools": ["refnd"]}, "no tool matches refnd; did you mean refund?"),
        ({"roles": ["support\xa0"]}, "has an invisible character"),
        ({"roles": []}, "an empty list matches nothing"),
        ({"then": "allow", "expires": "1h"}, "rules[0].expires: it means nothing with then: allow"),
        ({"expires": "1h", "remind": "2h"}, "after the approval has expired"),
        ({"grantable": "1h", "tools": ["*"]}, "this rule covers close"),
        ({"grantable": "1h", "approvers": {"count": 2}}, "this hold needs several"),
        ({"when": "args.cents >"}, "Syntax error"),
        ({"when": '"yes"'}, "must give true or false"),
        ({"when": "args.cents"}, "must give true or false, not an integer"),
        ({"when": "args.cent > 5"}, "for refund, args.cent is not in the input schema; did you mean cents?"),
        ({"when": 'args["cent"] > 5'}, "args.cent is not in the input schema"),
        (
            {"when": "args.cents > 5", "tools": ["*"]},
            "for look, close, args.cents is not in the input schema",
        ),
        ({"when": 'args.cents == "5"'}, 'args.cents is an integer, but is compared with "5"'),
        ({"when": 'args.why in ["late", "brokn"]'}, 'args.why is never "brokn"'),
        ({"when": "args.cents.total > 5"}, "its parent is an integer"),
        ({"when": "args.cents * 1.5 > 5.0"}, "write double(args.cents) * 1.5"),
        ({"when": "double(args.cents) > 5"}, "write a whole number as 5.0"),
        ({"when": "args.rate * 2 > 5"}, "write double(args.rate) * 2.0"),
        ({"when": 'tool.effect == "wirte"'}, 'tool.effect is never "wirte"'),
        ({"when": 'run.labels == "untrusted"'}, 'write "untrusted" in run.labels'),
        ({"when": "principal.id == 17"}, "principal.id is a string, but is compared with 17"),
        ({"when": 'tool.high_impact == "true"'}, "tool.high_impact is a boolean"),
        ({"when": 'tool.name in ["look", "refnd"]'}, "no tool is named refnd; did you mean refund?"),
        ({"when": 'tool.name != "refnd"', "then": "allow"}, "no tool is named refnd"),
        ({"when": "args.cents = 5"}, "write == for ="),
        ({"when": "args.cents > 5 and true"}, "write && for and"),
        ({"when": '"x" in run.label'}, "run has only name, labels, calls"),
        ({"when": "resource.total > 5"}, "needs an inspection"),
    ],
)
def test_a_faulty_rule_is_refused(faults, keys, message):
    tools = {"refund": REFUND, "look": READ, "close": READ | {"effect": "write", "high_impact": True}}
    (problem,) = faults(tools=tools, rules=[{"name": "r", "tools": ["refund"], "then": "hold"} | keys])
    assert message in problem


@pytest.mark.parametrize(
    "when",
    [
        "has(args.cents) && args.cents > 5",
        '"cents" in args && args.cents > 5',
        "args.?cents.orValue(0) > 0.5",
        'tool.effect == "write" && args.cents > 5',
        'tool.name == "refund" ? args.cents > 5 : size(args) > 0',
        "[1].exists(args, args > 0)",
    ],
)
def test_a_rule_may_guard_what_only_some_of_its_tools_have(faults, when):
    rules = [{"name": "r", "when": when, "then": "deny"}]
    assert faults(tools={"refund": REFUND, "look": READ}, rules=rules) == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "exactly one of measure and amount"),
        ({"measure": "calls", "amount": "1"}, "exactly one of measure and amount"),
        ({"amount": "args.amount"}, "args.amount is not in the input schema"),
        ({"amount": "args.why"}, "must give a whole number, not a string"),
        ({"measure": "calls", "approvers": "principal"}, "it needs then: hold"),
        ({"measure": "calls", "then": "hold", "grantable": "1h"}, "never a budget's"),
    ],
)
def test_a_faulty_budget_is_refused(faults, keys, message):
    (problem,) = faults(tools={"refund": REFUND}, budgets=[{"name": "b", "per": "run", "limit": 5} | keys])
    assert message in problem


def test_two_rules_may_not_share_a_name(faults):
    assert "rules[1].name: two rules are named r" in faults(rules=[{"name": "r", "then": "allow"}] * 2)[0]


def test_a_folder_is_gathered_without_hidden_files_or_caches(tmp_path):
    for name in ("main.py", "lib/more.py", ".env", "__pycache__/main.pyc"):
        (tmp_path / "tool" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tool" / name).write_text("def run(args, ctx): ...")
    bundle = load_file(write_config(tmp_path, tools={"it": {"effect": "read", "python": "tool"}}))
    assert list(bundle.sources["it"]) == ["main.py", "lib/more.py"]


def test_every_schema_of_real_mcp_servers_applies(tmp_path):
    entries = [json.loads(line) for line in outside_data("mcp_tools.jsonl").read_text().splitlines()]
    tools = {
        f"{number}.{entry['name']}": READ
        | {"description": entry["description"] or "", "input": entry["inputSchema"]}
        for number, entry in enumerate(entries)
    }
    catalog = load(write_config(tmp_path, tools=tools)).catalog
    assert prompt_costs(catalog)[0].tools == len(entries)
    assert any("raw SQL or shell" in problem.message for problem in advice(catalog))
