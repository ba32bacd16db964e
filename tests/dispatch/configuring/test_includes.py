import pytest

from dispatch.catalog.problems import BadFile
from dispatch.configuring.load import load
from dispatch.models import CatalogVersion
from secondkey.analysis.drafts import load_draft
from tests.support.commands import secondkey

ROOT = "version: 1\ninclude: [teams/**/*.yaml]\nrules:\n  - {name: all, roles: [support], then: allow}\n"


def tool(name, kind="mock: {}"):
    return f"tools:\n  {name}: {{effect: read, description: A tool., {kind}}}\n"


def gathered(folder, files, root=ROOT):
    for name, text in {"secondkey.yaml": root, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(folder / "secondkey.yaml").catalog


def test_files_make_one_catalog_and_each_names_paths_from_its_own_folder(tmp_path):
    catalog = gathered(
        tmp_path,
        {
            "teams/a.yaml": tool("a")
            + "rules: [{name: no-b, tools: [b], then: deny}]\ninclude: ['../*.yaml']\n",
            "teams/b/tools.yaml": ("version: 1\n" + tool("b", "python: b.py"))
            .replace("\n", "\r\n")
            .encode("utf-16"),
            "teams/b/b.py": "def run(args, ctx): ...\n",
            "teams/empty.yaml": "# nothing yet\n",
            "teams/..data/a.yaml": tool("a"),
        },
    )

    assert list(catalog.tools) == ["a", "b"]
    assert [rule.name for rule in catalog.config.rules] == ["all", "no-b"]
    assert list(catalog.bundle.sources["b"]) == ["b.py"]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("\n" + tool("a"), r"b.yaml:3: tools.a is also defined at .*teams/a.yaml:2"),
        (
            "rules:\n  - {name: all, then: deny}",
            r"b.yaml:2: rules: all is also defined at .*secondkey.yaml:4",
        ),
        ("retention: 9d", r"b.yaml:1: retention is also defined at .*a.yaml:3"),
        ("\nrules:\n  - {name: mine, then: refuse}", r"b.yaml:3: rules\[0\].then: "),
        ("\n\ntols: {}", "b.yaml:3: tols: unknown key; did you mean tools"),
        ("tools: [a]", "b.yaml:1: tools: must be a mapping"),
        ("- a", "b.yaml:1: an included file must be a mapping"),
        ("include: [gone/*.yaml]", r"b.yaml:1: include\[0\]: no file matches gone"),
        ("include: a.yaml", "b.yaml:1: include: must be a list"),
    ],
)
def test_a_fault_is_placed_in_its_own_file(tmp_path, text, told):
    with pytest.raises(BadFile, match=told):
        gathered(tmp_path, {"teams/a.yaml": tool("a") + "retention: 30d\n", "teams/b.yaml": text})


def test_an_uploaded_draft_cannot_read_the_servers_files(tmp_path):
    current = gathered(tmp_path, {"teams/a.yaml": tool("a")})

    with pytest.raises(BadFile, match="cannot be read from here"):
        load_draft("draft.yaml", f"version: 1\ninclude: ['{tmp_path}/teams/*']".encode(), current)


def test_apply_records_who_applied_it_and_from_which_commit(cast):
    gathered(cast.folder, {"teams/a.yaml": tool("a")})
    command = ("apply", cast.folder / "secondkey.yaml", "--tenant", cast.tenant, "--by", "Ada L")

    assert "commit's hash" in secondkey(*command, "--commit", "HEAD").stderr
    secondkey(*command, "--commit", "3f2a9c1")

    version = CatalogVersion.objects.get(tenant_id=cast.tenant)
    assert (version.applied_by, version.commit) == ("cli:Ada L", "3f2a9c1")
    assert dict(cast.events())["catalog.applied"]["commit"] == "3f2a9c1"
