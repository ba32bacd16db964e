"""What a write shows, and that only that commits."""

import psycopg
import pytest

from dispatch.kinds.sql.kind import SqlSession
from dispatch.kinds.sql.writing import Write
from tests.support.sql import Database
from tests.support.waiting import at_once

pytestmark = pytest.mark.no_database

NOW, DEFAULT, TRIGGER = ({"exempt": why} for why in ("now", "default", "trigger"))
SHIP = "UPDATE orders SET status = 'shipped' WHERE owner = 'ada'"
SHIPPED = "SELECT count(*) FROM orders WHERE status = 'shipped'"


def trigger(body, when="BEFORE UPDATE", table="orders"):
    return f"""
        CREATE FUNCTION on_{table}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN NEW; END $$;
        CREATE TRIGGER it {when} ON {table} FOR EACH ROW EXECUTE FUNCTION on_{table}();
    """


def moves(rows, column):
    return [tuple(row[side] and row[side][column] for side in ("before", "after")) for row in rows]


def test_a_write_is_shown_as_rows_and_commits_only_after_the_vote(shop, cast):
    call = shop.held(f"{SHIP} RETURNING id, total; -- both of hers")
    approval = cast.reviewer.approval(call)

    assert approval["binding"] == "atomic"
    assert approval["preview"]["summary"] == "2 rows to update in public.orders"
    assert [row["total"] for row in approval["preview"]["before"]["public"]["orders"]] == ["10.50", "20.00"]
    assert moves(shop.rows(call), "status") == [("open", "shipped")] * 2
    assert shop.value(SHIPPED) == 0
    assert "10.50" not in str(call)
    assert shop.approve(call)["data"] == {
        "rows": 2,
        "inserted": 0,
        "updated": 2,
        "deleted": 0,
        "returned": [{"id": 1, "total": "10.50"}, {"id": 2, "total": "20.00"}],
    }
    assert shop.value(SHIPPED) == 2


@pytest.mark.parametrize(
    ("sql", "verb", "quantities"),
    [
        ("UPDATE lines AS l SET quantity = 2", "UPDATE", [(1, 2)]),  # the other row stays as it was
        ("INSERT INTO lines VALUES (2, 'é\"', 7)", "INSERT", [(None, 7)]),
        (
            "INSERT INTO lines VALUES (1, 'tea', 3), (3, 'tea', 4) ON CONFLICT (order_id, sku) "
            "DO UPDATE SET quantity = lines.quantity + excluded.quantity",
            "UPDATE",
            [(2, 5), (None, 4)],
        ),
        ("UPDATE lines SET sku = 'cup' WHERE sku = 'pot'", "DELETE", [(1, None), (None, 1)]),
        (
            "WITH gone AS (DELETE FROM lines RETURNING sku) SELECT * FROM gone",
            "DELETE",
            [(1, None), (2, None)],
        ),
        (
            "WITH gone AS (DELETE FROM lines WHERE sku = 'pot') INSERT INTO lines VALUES (2, 'cup', 9)",
            "DELETE",
            [(1, None), (None, 9)],
        ),
        (
            "MERGE INTO lines USING (VALUES ('tea'), ('cup')) v(s) ON sku = s WHEN MATCHED THEN "
            "UPDATE SET quantity = 8 WHEN NOT MATCHED THEN INSERT VALUES (2, s, 6)",
            "UPDATE",
            [(2, 8), (None, 6)],
        ),
        ("DELETE FROM lines WHERE false", "DELETE", []),
    ],
)
def test_each_form_of_write_shows_its_rows_and_its_gravest_verb(shop, cast, sql, verb, quantities):
    assert moves(shop.commit(sql), "quantity") == quantities

    [started] = [payload for kind, payload in cast.events() if kind == "call.started"]
    resource = started["resource"]["attributes"]
    assert (resource["verb"], resource["rows"]) == (verb, len(quantities))


def test_rules_read_the_count_and_the_tables(shop):
    deny = {"name": "big", "tools": ["change"], "then": "deny"}
    shop.guard(rules=[deny | {"when": 'resource.rows > 2 && "public.lines" in resource.tables'}])

    assert shop.change("DELETE FROM orders WHERE id = 1")["status"] == "denied"
    assert shop.change("DELETE FROM orders WHERE id > 1")["status"] == "pending_approval"


def test_the_headline_counts_each_thing_that_happens(shop, cast):
    call = shop.held("WITH gone AS (DELETE FROM lines) UPDATE orders SET total = 0")

    summary = cast.reviewer.approval(call)["preview"]["summary"]
    assert summary == "5 rows to change in public.lines, public.orders: 2 to delete, 3 to update"


def test_what_a_cascade_or_a_trigger_writes_is_shown(shop):
    shop.run(trigger("UPDATE orders SET total = total + 1 WHERE id = 1", "AFTER UPDATE", "lines"))

    rows = shop.commit("UPDATE lines SET quantity = 5")
    assert moves(rows[2:], "total") == [("10.50", "12.50")]  # written twice, and shown once
    rows = shop.commit("DELETE FROM orders WHERE id = 1")
    assert [(row["table"], row["after"]) for row in rows] == [
        ("public.orders", None),
        *[("public.lines", None)] * 2,
    ]


def test_what_a_deferred_trigger_writes_in_a_subtransaction_is_shown(shop):
    body = "BEGIN DELETE FROM lines WHERE sku = 'pot'; EXCEPTION WHEN others THEN NULL; END"
    deferred = trigger(body, "AFTER UPDATE").replace("CREATE TRIGGER", "CREATE CONSTRAINT TRIGGER")
    shop.run(deferred.replace("FOR EACH", "INITIALLY DEFERRED FOR EACH"))

    assert moves(shop.commit(SHIP)[2:], "sku") == [("pot", None)]


def test_a_deferred_constraint_fails_the_trial(shop):
    shop.run("ALTER TABLE lines ALTER CONSTRAINT lines_order_id_fkey DEFERRABLE INITIALLY DEFERRED")

    call = shop.change("INSERT INTO lines VALUES (99, 'tea', 1)")
    assert (call["status"], "violates foreign key" in call["content"]) == ("failed", True)


def test_a_partition_is_shown_under_its_table_and_odd_names_and_keys_work(shop):
    shop.run("CREATE EXTENSION citext", admin=True)
    shop.run("""
        CREATE TABLE "Odd %s" (t citext NOT NULL, key bigint NOT NULL, "a""b" jsonb, UNIQUE (t, key))
            PARTITION BY LIST (key);
        CREATE TABLE part PARTITION OF "Odd %s" DEFAULT;
        INSERT INTO part VALUES ('Ada', 9007199254740993, NULL);
    """)
    shop.guard(tables=['"Odd %s"'])

    [row] = shop.commit("""UPDATE part SET "a""b" = 'null' WHERE t = 'ADA'""")
    assert row["table"] == "public.Odd %s"
    assert (row["before"]['a"b'], row["after"]) == (
        None,
        {"t": "Ada", "key": "9007199254740993", 'a"b': "null"},
    )


def test_a_write_to_its_own_target_never_searches_the_table(shop, monkeypatch):
    monkeypatch.delattr(Write, "_search")

    for sql in (SHIP, "DELETE FROM lines", "INSERT INTO orders (owner) VALUES ('cleo')"):
        assert shop.commit(sql)


@pytest.mark.parametrize(
    ("setup", "sql", "code", "named"),
    [
        ("", "DELETE FROM orders", "table_not_allowed", "public.lines"),
        (
            "",
            "WITH x AS (DELETE FROM lines) UPDATE orders SET total = 1",
            "table_not_allowed",
            "public.lines",
        ),
        (trigger("DELETE FROM lines"), SHIP, "table_not_allowed", "public.lines"),
        (trigger("TRUNCATE lines"), SHIP, "table_not_allowed", "truncate"),
        (
            "CREATE RULE r AS ON UPDATE TO orders DO ALSO DELETE FROM lines",
            SHIP,
            "table_not_allowed",
            "lines",
        ),
        ("CREATE VIEW v AS TABLE orders", "DELETE FROM v", "table_not_allowed", "public.v is not a table"),
        ("CREATE TABLE log (line text UNIQUE)", "DELETE FROM log", "table_without_key", "public.log"),
        (
            "CREATE TABLE log (line text);" + trigger("INSERT INTO log VALUES ('x')"),
            SHIP,
            "table_without_key",
            "public.log",
        ),
        (
            "CREATE TABLE log (n serial PRIMARY KEY);" + trigger("INSERT INTO log SELECT FROM lines"),
            SHIP,
            "too_many_rows",
            "more than 5 rows",
        ),
        ("", "UPDATE orders SET owner = repeat('x', 30000000)", "too_many_rows", "64 MB"),
    ],
)
def test_a_write_that_goes_beyond_its_tool_is_refused_by_name(shop, setup, sql, code, named):
    shop.run(setup)
    shop.guard(tables=["orders", "log", "v"], max_rows=5)

    call = shop.change(sql)
    assert (call["status"], call["error"]["code"]) == ("failed", code)
    assert named in call["content"]
    assert (shop.value("SELECT count(*) FROM lines"), shop.value(SHIPPED)) == (2, 0)


def test_a_runaway_statement_is_stopped_at_the_first_row_too_many(shop):
    shop.guard(max_rows=5)

    call = shop.change("INSERT INTO orders (owner) SELECT 'x' FROM generate_series(1, 100000)")
    assert call["error"]["code"] == "too_many_rows"
    assert shop.value("SELECT last_value FROM orders_id_seq") == 3 + 6


def test_rows_that_row_security_hides_cannot_be_changed_unseen(shop):
    shop.run(trigger("UPDATE lines SET quantity = 0"))
    shop.run(
        """ALTER FUNCTION on_orders OWNER TO postgres; ALTER FUNCTION on_orders SECURITY DEFINER;
        ALTER TABLE lines ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""",
        admin=True,
    )

    assert shop.change(SHIP)["error"]["code"] == "rows_not_shown"


@pytest.mark.parametrize(
    ("setup", "sql", "exempt"),
    [
        ("", "UPDATE orders SET total = 1, updated_at = now()", {"updated_at": NOW}),
        ("", "UPDATE orders SET (total, updated_at) = (1, CURRENT_TIMESTAMP)", {"updated_at": NOW}),
        ("", "UPDATE orders SET total = DEFAULT, updated_at = DEFAULT", {"updated_at": DEFAULT}),
        ("", "UPDATE orders SET updated_at = '2030-01-01'", {}),
        ("", "INSERT INTO orders (owner) VALUES ('z'), ('a'), ('z')", {"id": DEFAULT, "updated_at": DEFAULT}),
        ("", "INSERT INTO orders VALUES (9, 'z', DEFAULT, 1, now())", {"updated_at": NOW}),
        (
            "",
            "INSERT INTO orders (owner, updated_at) SELECT sku, now() FROM lines",
            {"id": DEFAULT, "updated_at": NOW},
        ),
        ("", "INSERT INTO orders SELECT * FROM (SELECT 9, 'z', 'x', 1, '2030-01-01'::date) s", {}),
        (
            "",
            "INSERT INTO orders (id, owner, updated_at) VALUES (1, 'z', now()) "
            "ON CONFLICT (id) DO UPDATE SET updated_at = excluded.updated_at",
            {"updated_at": NOW},
        ),
        (trigger("NEW.updated_at = clock_timestamp(); NEW.total = 7"), SHIP, {"updated_at": TRIGGER}),
        ("", "UPDATE orders SET id = 30 WHERE id = 3", {}),
        (trigger("NEW.total = 7"), "UPDATE orders SET id = 30 WHERE id = 3", {}),
        (
            trigger("NEW.updated_at = now()"),
            "UPDATE orders SET id = 30 WHERE id = 3",
            {"updated_at": TRIGGER},
        ),
        (
            "ALTER TABLE lines ADD n int GENERATED BY DEFAULT AS IDENTITY, ADD day date DEFAULT current_date;"
            + trigger("INSERT INTO lines VALUES (NEW.id, 'fee', 1, 70, '2020-01-01')"),
            SHIP,
            {},
        ),
        (
            "ALTER TABLE lines ADD n serial, ADD at timestamptz(3) DEFAULT now();"
            + trigger("INSERT INTO lines VALUES (NEW.id, 'fee', 1)"),
            SHIP,
            {"n": DEFAULT, "at": DEFAULT},
        ),
        (trigger("NEW.total = 7"), "UPDATE orders SET updated_at = '2030-01-01'", {}),
        (
            "ALTER TABLE lines ADD id uuid DEFAULT gen_random_uuid(), ADD at timestamp;"
            + trigger("INSERT INTO lines (order_id, sku, quantity, at) VALUES (NEW.id, 'fee', 1, now())"),
            SHIP,
            {"id": DEFAULT, "at": TRIGGER},
        ),
    ],
)
def test_only_now_a_default_and_a_triggers_timestamp_are_exempt(shop, setup, sql, exempt):
    shop.run(setup)

    after = shop.commit(sql)[-1]["after"]
    assert {name: cell for name, cell in after.items() if isinstance(cell, dict)} == exempt


@pytest.mark.parametrize(
    ("setup", "sql"),
    [
        ("", "UPDATE orders SET updated_at = now() + interval '1 day'"),
        ("", "UPDATE orders SET owner = now()::text"),
        ("", "INSERT INTO orders (owner, updated_at) VALUES ('a', now()), ('b', '2030-01-01')"),
        (trigger("NEW.owner = random()"), SHIP),
    ],
)
def test_any_other_value_that_moves_is_bound_and_so_comes_back(shop, setup, sql):
    shop.run(setup)
    before = shop.run("TABLE orders")

    assert shop.approve(shop.held(sql))["status"] == "pending_approval"
    assert shop.run("TABLE orders") == before


@pytest.mark.parametrize(
    ("meanwhile", "status"),
    [
        ("UPDATE orders SET total = 11 WHERE id = 1", "pending_approval"),
        ("INSERT INTO orders (owner) VALUES ('ada')", "pending_approval"),
        ("UPDATE orders SET owner = CASE id WHEN 2 THEN 'ben' ELSE 'ada' END", "pending_approval"),
        ("UPDATE orders SET total = 11 WHERE id = 3", "succeeded"),
        ("UPDATE orders SET total = total", "succeeded"),
    ],
)
@pytest.mark.parametrize("when", ["before the vote", "after the last inspection"])
def test_it_commits_only_if_the_same_rows_change_in_the_same_way(shop, monkeypatch, meanwhile, status, when):
    call, run = shop.held(SHIP), SqlSession.run
    if when == "before the vote":
        shop.run(meanwhile)
    else:
        monkeypatch.setattr(SqlSession, "run", lambda *given: shop.run(meanwhile) or run(*given))

    assert shop.approve(call)["status"] == status
    assert shop.value(SHIPPED) == (2 if status == "succeeded" else 0)


def test_a_writer_that_commits_inside_its_transaction_is_not_overwritten(shop, monkeypatch):
    call, run, runs = shop.held("UPDATE orders SET total = total * 2 WHERE id = 2"), Write.run, []

    def raced(*given):
        runs.append(None)
        if len(runs) == 2:  # the first is the last inspection
            shop.run("UPDATE orders SET total = 21 WHERE id = 2")
        run(*given)

    monkeypatch.setattr(Write, "run", raced)
    again = shop.approve(call)

    assert moves(shop.rows(again), "total") == [("21.00", "42.00")]
    assert shop.approve(again)["status"] == "succeeded"
    assert shop.value("SELECT total FROM orders WHERE id = 2") == 42


def test_among_concurrent_writers_each_commit_is_the_change_that_was_shown(shop, cast):
    calls = [shop.held(f"UPDATE orders SET total = total + {100 * n} WHERE id = 2") for n in (1, 2, 4)]

    def act(number):
        if number >= len(calls):
            return [shop.run("UPDATE orders SET total = total + 1 WHERE id = 2") for _ in range(5)]
        call = calls[number]
        while call["status"] == "pending_approval":
            [shown], call = moves(shop.rows(call), "total"), shop.approve(call)
        return call, shown

    ended = [each for each in at_once(5, act)[:3] if each[0]["status"] == "succeeded"]
    added = sum(float(after) - float(before) for _, (before, after) in ended)
    assert shop.value("SELECT total FROM orders WHERE id = 2") == 20 + 10 + added
    assert len({before for _, (before, _) in ended}) == len(ended)


def test_a_trial_does_not_wait_long_for_a_lock(shop):
    shop.guard(tool={"retries": 0})
    with psycopg.connect(shop.url) as other:
        other.execute("SELECT FROM orders FOR UPDATE")

        assert shop.change(SHIP)["error"]["code"] == "conflict"


def test_an_approval_does_not_carry_over_to_another_database(shop, postgres):
    call = shop.held(SHIP)
    shop.connect_by(Database(postgres, new=True).url)

    assert shop.approve(call)["status"] == "pending_approval"


def test_a_fixed_statements_arguments_are_bound_and_never_spliced(shop, cast):
    statement = """UPDATE orders SET status = %(status)s, total = total * coalesce(%(factor)s, 1.0)
        WHERE id = ANY(%(ids)s) AND owner = %(principal.id)s AND id %% 1 = 0 AND status LIKE 'o%'"""
    schema = {"type": "object", "properties": {"status": {}, "ids": {}, "factor": {}}}
    sql = {"connection": {"secret": "DB"}, "statement": statement}
    shop.guard(tools={"mark": {"effect": "write", "input": schema, "sql": sql}})
    text = "'; DELETE FROM lines; --"

    assert cast.agent.call("mark", {"status": text, "ids": [2, 3], "factor": 1.5})["data"]["rows"] == 1
    assert shop.run("SELECT id, status, total FROM orders WHERE status <> 'open'") == [(2, text, 30)]
    assert cast.agent.call("mark", {"status": "x", "ids": [1]})["data"]["rows"] == 1
    assert cast.agent.call("mark", {"status": "x"}, on_behalf_of=None)["status"] == "denied"


def test_a_listed_function_can_be_the_write(shop):
    shop.run(
        "CREATE FUNCTION empty(int) RETURNS void LANGUAGE sql AS 'DELETE FROM lines WHERE order_id = $1'"
    )
    shop.guard(functions=["public.empty"])

    assert moves(shop.commit("SELECT empty(1)"), "sku") == [("pot", None), ("tea", None)]


def test_a_timestamp_that_a_function_sets_is_bound_though_its_table_has_a_trigger(shop):
    shop.run(trigger("NEW.total = 7"))
    shop.run("CREATE FUNCTION date_it(date) RETURNS void LANGUAGE sql AS 'UPDATE orders SET updated_at = $1'")
    shop.guard(functions=["date_it"])

    assert shop.commit("SELECT date_it('2031-01-01')")[0]["after"]["updated_at"].startswith("2031-01-01")
