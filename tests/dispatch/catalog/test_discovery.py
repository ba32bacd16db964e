import pytest

from dispatch.catalog.discovery import visible_tools
from tests.support.offline import catalog_of, outside_lines

pytestmark = pytest.mark.no_database

SUPPORT = {"name": "bot", "roles": ["support"]}
TOOLS = {
    "list_orders": {"description": "List the orders, with any refunds."},
    "refundOrder": {"description": "Give money back."},
    "crm.find": {"description": "查找客户", "input": {"properties": {"email": {}}}},
    "drop_database": {"description": "Delete all orders and refunds."},
}
RULES = [
    {"name": "support", "roles": ["support"], "then": "allow"},
    {"name": "never", "tools": ["drop_*"], "then": "deny"},
]


def names(agent=SUPPORT, **filters):
    catalog = catalog_of(TOOLS, rules=RULES, toolsets={"orders": ["list_*", "drop_*"]})
    return [tool.name for tool in visible_tools(catalog, agent, **filters)]


def test_an_agent_sees_only_what_it_could_be_allowed():
    assert names() == ["list_orders", "refundOrder", "crm.find"]
    assert names({"name": "bot", "roles": []}) == []


def test_a_toolset_narrows_and_never_widens():
    assert names(toolset="orders") == ["list_orders"]
    assert names(toolset="unheard-of") == []


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("refunding", ["refundOrder", "list_orders"]),
        ("EMAIL", ["crm.find"]),
        ("客户", ["crm.find"]),
        ("database", []),
        (".*", []),
    ],
)
def test_search_ranks_names_above_descriptions_and_finds_nothing_hidden(query, found):
    assert names(query=query) == found


def test_every_real_tool_is_found_by_the_words_of_its_name():
    tools = {
        line["name"]: {"description": line["description"] or ""} for line in outside_lines("mcp_tools.jsonl")
    }
    catalog = catalog_of(tools, rules=RULES[:1])
    for name in tools:
        found = visible_tools(catalog, SUPPORT, query=name.replace("_", " ").replace("-", " "))
        assert name in [tool.name for tool in found[:5]]
