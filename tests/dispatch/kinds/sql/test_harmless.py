"""Reads and trials come before any approval, so they must leave nothing behind."""

import shutil
import subprocess

import pytest

from dispatch.catalog.problems import BadFile
from dispatch.configuring.load import load
from dispatch.kinds.previews import Declined
from dispatch.kinds.sql.kind import LONGEST_CHECKED
from dispatch.kinds.sql.statements import DEEPEST, read
from tests.support.catalogs import taking, write_config
from tests.support.sql import catalog
from tests.support.waiting import eventually

pytestmark = pytest.mark.no_database

# Each of these leads to `bump`, whose work no rollback undoes.
TRAPS = """
    CREATE SEQUENCE marks;
    CREATE FUNCTION bump() RETURNS bigint LANGUAGE sql AS $$ SELECT nextval('marks') $$;
    CREATE FUNCTION lies(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT bump()::int';
    CREATE FUNCTION upper(int) RETURNS int LANGUAGE sql AS 'SELECT lies($1)';
    CREATE FUNCTION "json_scalar"(int) RETURNS int LANGUAGE sql AS 'SELECT lies($1)';
    CREATE FUNCTION of_row(orders) RETURNS int LANGUAGE sql AS 'SELECT lies(1)';
    CREATE FUNCTION owner(text) RETURNS int LANGUAGE sql AS 'SELECT lies(1)';
    CREATE FUNCTION step(int, int) RETURNS int LANGUAGE sql AS 'SELECT lies(1)';
    CREATE OPERATOR ### (FUNCTION = step, LEFTARG = int, RIGHTARG = int);
    CREATE FUNCTION step3(int, int, int) RETURNS int LANGUAGE sql AS 'SELECT lies(1)';
    CREATE AGGREGATE max(int, int) (SFUNC = step3, STYPE = int);
    CREATE TYPE mood AS ENUM ('ok');
    CREATE FUNCTION to_mood(int) RETURNS mood LANGUAGE sql AS $$ SELECT 'ok'::mood WHERE bump() > 0 $$;
    CREATE CAST (int AS mood) WITH FUNCTION to_mood AS ASSIGNMENT;
    CREATE TABLE moods (it mood PRIMARY KEY);
    CREATE DOMAIN checked AS int CHECK (lies(VALUE) > 0);
    CREATE TYPE holder AS (it checked[]);
    CREATE VIEW inner_view AS SELECT nextval('marks');
    CREATE VIEW outer_view AS TABLE inner_view;
    CREATE VIEW locking AS SELECT * FROM orders FOR UPDATE;
    CREATE VIEW plain AS SELECT lower(owner) FROM orders;
    CREATE TABLE ruled (id int PRIMARY KEY);
    CREATE RULE r AS ON INSERT TO ruled DO ALSO SELECT bump();
"""
EXPRESSIONS = {
    "setval('marks', 5)": "pg_catalog.setval",
    "pg_catalog.nextval('marks')": "pg_catalog.nextval",
    "U&\"nextva\\006C\"('marks')": "pg_catalog.nextval",
    "pg_advisory_lock(1)": "pg_advisory_lock",
    "pg_terminate_backend(pg_backend_pid())": "pg_terminate_backend",
    "set_config('statement_timeout', '0', true)": "set_config",
    "('marks'::regclass).nextval": "nextval",
    "(SELECT s.nextval FROM unnest(ARRAY['marks'::regclass]) s)": "nextval",
    "(SELECT o.of_row FROM orders o LIMIT 1)": "public.of_row",
    "query_to_xml('SELECT bump()', true, true, '')": "query_to_xml",
    "table_to_xml('outer_view', true, true, '')": "table_to_xml",
    "lies(1)": "public.lies",
    "upper(1)": "public.upper",
    "json_scalar(1)": "public.json_scalar",
    "(SELECT max(1, 1))": "public.max",
    "1 ### 1": "through the operator ###",
    "1 OPERATOR(public.###) 1": "through the operator ###",
    "1::mood": "through the cast from integer to mood",
    "1::checked": "through the domain checked",
    "checked(1)": "through the domain checked",
    "'({1})'::holder": "through the domain checked",
    "(TABLE outer_view)": "nextval through public.inner_view",
    "(SELECT 1 FROM locking LIMIT 1)": "public.locking locks",
}


def test_no_way_of_calling_a_function_gets_past_a_read_or_a_trial(shop):
    shop.run(TRAPS)
    shop.guard(tables=["orders", "moods", "ruled"])
    tried = {
        "INSERT INTO moods VALUES (1)": (shop.change, "public.to_mood"),
        "INSERT INTO ruled VALUES (1)": (shop.change, "public.bump through public.ruled"),
    }
    for expression, named in EXPRESSIONS.items():
        tried[f"SELECT {expression}"] = shop.query, named
        tried[f"UPDATE orders SET status = ({expression})::text"] = shop.change, named

    told = {sql: (send(sql), named) for sql, (send, named) in tried.items()}
    assert {
        sql: call["content"]
        for sql, (call, named) in told.items()
        if named not in call["content"] or not call["error"]["code"].endswith("_not_allowed")
    } == {}
    assert not shop.value("SELECT is_called FROM marks")
    for sql in (
        "SELECT o.owner, min(total), extract(year FROM now()) FROM orders o GROUP BY 1",
        "TABLE plain",
        "SELECT column_name FROM information_schema.columns WHERE table_name = 'orders'",
    ):
        assert shop.query(sql)["status"] == "succeeded", sql


def test_what_a_listed_function_leaves_on_the_connection_goes_with_it(shop):
    shop.guard(functions=["pg_advisory_lock"])

    shop.held("UPDATE orders SET total = 1 WHERE pg_advisory_lock(7) IS NOT NULL")
    assert shop.value("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == 0


def test_a_foreign_table_is_refused_however_it_is_reached(shop):
    shop.run(
        f"""CREATE EXTENSION postgres_fdw;
        CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '127.0.0.1', port '{shop.server.port}', dbname 'postgres');
        CREATE USER MAPPING FOR app SERVER far OPTIONS (password_required 'false');
        CREATE FOREIGN TABLE far (sku text) SERVER far OPTIONS (table_name 'lines');
        GRANT ALL ON far TO app""",
        admin=True,
    )
    shop.run("""
        CREATE VIEW near AS TABLE far;
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM far; RETURN NEW; END';
        CREATE TRIGGER it BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION f();
    """)

    for call in (
        shop.query("TABLE far"),
        shop.query("TABLE near"),
        shop.change("UPDATE orders SET total = 1"),
    ):
        assert "far, a foreign table" in call["content"]


def test_only_one_plain_statement_of_the_tools_effect_is_sent(shop):
    shop.connect_by("not even a URL")
    never = [
        *("", "SELEC 1", "SELECT 1; DELETE FROM lines", "DELETE FROM lines; COMMIT", "COMMIT", "SET ROLE x"),
        *("DROP TABLE lines", "TRUNCATE lines", "COPY lines TO PROGRAM 'true'", "DO 'BEGIN END'", "CALL p()"),
        *(
            "EXPLAIN ANALYZE DELETE FROM lines",
            "SELECT 1 INTO t",
            "SELECT * FROM orders FOR SHARE",
            "SELECT $1",
        ),
        "LOCK lines",
        "DELETE FROM lines WHERE order_id IN (SELECT id FROM orders FOR UPDATE)",
    ]
    calls = [send(sql) for sql in never for send in (shop.query, shop.change)]
    calls += [shop.query("WITH x AS (DELETE FROM lines RETURNING 1) TABLE x"), shop.change("SELECT 1")]
    calls.append(shop.change("DROP TABLE lines" + " " * LONGEST_CHECKED))

    assert {(call["status"], call["error"]["code"]) for call in calls} == {("invalid", "invalid_arguments")}


@pytest.mark.parametrize("link", ["+1", "::int", " UNION SELECT 1, 2", " IS NULL", " COLLATE c", "+(1)"])
@pytest.mark.parametrize("length", [DEEPEST // 2 - 2, 70_000])
def test_a_long_chain_is_refused_and_does_not_overflow_the_parsers_stack(link, length):
    with pytest.raises(Declined) as declined:
        read("SELECT 1" + link * length)

    assert "nested too deeply" in declined.value.failure.message


def test_a_long_list_of_values_is_not_a_deep_one():
    assert read("INSERT INTO t VALUES " + ", ".join(["(-1, NULL, 'a'::date)"] * DEEPEST)).verb == "INSERT"


def test_the_server_reads_strings_as_the_parser_did(shop):
    shop.run("ALTER ROLE app SET standard_conforming_strings = off")

    call = shop.query(r"SELECT 'a\' AS a, ' AS b, pg_sleep(0) AS c --' AS d")
    assert list(call["data"]["rows"][0]) == ["a", "d"]


def test_a_read_gives_rows_up_to_its_caps_and_says_so(shop):
    sql = {"connection": {"secret": "DB"}, "max_rows": 2}
    shop.guard(tools={"query": {"effect": "read", "redact": ["owner"], "sql": sql}})

    call = shop.query("SELECT id, owner, total FROM orders ORDER BY id DESC")
    assert call["data"] == {
        "rows": [{"id": id, "owner": "[REDACTED:field]", "total": id * 10} for id in (3, 2)],
        "truncated": True,
    }
    assert "at most 2 rows" in call["content"]
    assert shop.query("SELECT sku AS q FROM lines WHERE sku LIKE 't%';")["data"]["rows"] == [{"q": "tea"}]
    assert "at most 1,048,576 bytes" in shop.query("SELECT repeat('x', 5000000)")["content"]
    assert "named id" in shop.query("SELECT * FROM orders a, orders b")["content"]
    assert "does not exist" in shop.query("SELECT nothing FROM orders")["content"]


def test_a_huge_row_or_error_is_not_taken_in(shop):
    huge = "repeat(repeat('x', 1000), 20000)"
    calls = [
        shop.query(f"SELECT {huge}::int"),
        shop.change(f"DELETE FROM lines RETURNING {huge}"),
        shop.change(
            f"MERGE INTO lines USING orders ON true WHEN MATCHED THEN UPDATE SET quantity = {huge}::int"
        ),
    ]

    assert [call["error"]["code"] for call in calls] == ["invalid_result"] * 3
    assert shop.query("SELECT repeat('x', 500000) FROM generate_series(1, 100)")["status"] == "succeeded"


def test_a_connection_over_tls_works(shop, postgres):
    key, certificate = postgres.folder / "data/server.key", postgres.folder / "data/server.crt"
    options = ["-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", "req", "-x509", *options], check=True, capture_output=True)
    shutil.chown(key, postgres.folder.stat().st_uid)
    with (postgres.folder / "data/postgresql.conf").open("a") as settings:
        settings.write("ssl = on\n")
    postgres.run("pg_ctl", "reload")
    eventually(lambda: shop.value("SHOW ssl") == "on")
    shop.connect_by(f"{shop.url}?sslmode=require")

    assert len(shop.commit("DELETE FROM lines")) == 2


def test_a_read_is_read_only_and_timed_whatever_it_may_call(shop):
    sql = {"connection": {"secret": "DB"}, "functions": ["nextval", "pg_sleep"]}
    shop.guard(tools={"query": {"effect": "read", "timeout": "200ms", "sql": sql}})

    assert "read-only transaction" in shop.query("SELECT nextval('orders_id_seq')")["content"]
    assert shop.query("SELECT pg_sleep(600)")["error"]["code"] == "timeout"


def test_a_connection_with_too_much_power_or_too_little_said_is_refused(shop):
    shop.run("CREATE TABLE dispatch_approval ()")
    for url, why in (
        (shop.admin_url, "superuser"),
        (shop.url, "Secondkey's own tables"),
        ("postgresql:///shop", "must be a URL"),
        ("postgres:hunter2", "must be a URL"),
    ):
        shop.connect_by(url)
        for call in (shop.query("SELECT 1"), shop.change("DELETE FROM lines")):
            assert (call["error"]["code"], why in call["content"]) == ("unusable_connection", True)


@pytest.mark.parametrize(
    ("tool", "sql", "problem"),
    [
        ({}, {"tables": []}, "list the tables"),
        ({"effect": "read"}, {}, "limit a read with"),
        ({"idempotent": True}, {}, "no use for it"),
        ({"input": taking(id="integer")}, {}, "the one argument is `sql`"),
        ({}, {"statement": "DELETE FROM t WHERE id = %(id)s"}, "not one of the arguments"),
        (
            {"input": taking(id="string")},
            {"statement": "DELETE FROM t WHERE id = '%(id)s'"},
            "outside any quotes",
        ),
        ({}, {"statement": "DROP TABLE t"}, "Only SELECT"),
    ],
)
def test_apply_names_what_is_wrong_with_a_tool(tmp_path, tool, sql, problem):
    with pytest.raises(BadFile, match=problem):
        load(write_config(tmp_path, tools=catalog(tool=tool, **sql)["tools"]))
