"""A shop's database on a real PostgreSQL, and SQL tools on it."""

import psycopg

from tests.support.postgres import new_database

SCHEMA = """
    CREATE TABLE orders (
        id serial PRIMARY KEY, owner text NOT NULL, status text NOT NULL DEFAULT 'open',
        total numeric(10, 2) NOT NULL DEFAULT 0, updated_at timestamptz NOT NULL DEFAULT now()
    );
    CREATE TABLE lines (
        order_id int REFERENCES orders ON DELETE CASCADE, sku text, quantity int NOT NULL,
        PRIMARY KEY (order_id, sku)
    );
    INSERT INTO orders (owner, total, updated_at)
    VALUES ('ada', 10.50, '2020-01-01'), ('ada', 20, '2020-01-01'), ('ben', 30, '2020-01-01');
    INSERT INTO lines VALUES (1, 'tea', 2), (1, 'pot', 1);
"""


def catalog(secret="DB", *, tools=None, rules=(), tool=None, **sql):
    """`sql` adds to the `sql` section of `change`, and `tool` to the tool."""
    connection = {"connection": {"secret": secret}}
    change = {**connection, "tables": ["public.orders", "lines"], **sql}
    return {
        "version": 1,
        "tools": {
            "query": {"effect": "read", "sql": connection},
            "change": {"effect": "write", "high_impact": True, "sql": change, **(tool or {})},
            **(tools or {}),
        },
        "rules": [{"name": "all", "then": "allow"}, *rules],
    }


def add_role(server):
    with psycopg.connect(server.url, autocommit=True) as admin:
        admin.execute("CREATE ROLE app LOGIN")


class Database:
    """The server's own, emptied, or a new one. `url` is for the role `app`, which owns what `run` makes."""

    def __init__(self, server, *, new=False):
        self.server, self.admin_url = server, new_database(server.url) if new else f"{server.url}/postgres"
        self.url = self.admin_url.replace("postgres@", "app@")
        self.run(
            """DROP SCHEMA public CASCADE; CREATE SCHEMA public; GRANT ALL ON SCHEMA public TO app;
            ALTER ROLE app RESET ALL""",
            admin=True,
        )
        self.run(SCHEMA)

    def run(self, text, *, admin=False):
        with psycopg.connect(self.admin_url if admin else self.url) as connection:
            cursor = connection.execute(text)
            return cursor.fetchall() if cursor.description else None

    def value(self, text):
        return self.run(text, admin=True)[0][0]


class Guarded(Database):
    """Behind the gateway of a cast."""

    def __init__(self, server, cast):
        super().__init__(server)
        self.cast = cast
        self.connect_by(self.url)
        self.guard()

    def connect_by(self, url):
        from accounts.actions import set_secret

        set_secret(self.cast.tenant, "DB", url, actor="cli")

    def guard(self, **changes):
        self.cast.apply(catalog(**changes))

    def query(self, sql):
        return self.cast.agent.call("query", {"sql": sql})

    def change(self, sql):
        return self.cast.agent.call("change", {"sql": sql})

    def held(self, sql):
        call = self.change(sql)
        assert call["status"] == "pending_approval", call["content"]
        return call

    def commit(self, sql):
        """The rows that were shown, once the write has been approved and has succeeded."""
        call = self.held(sql)
        shown = self.rows(call)
        assert (after := self.approve(call))["status"] == "succeeded", after["content"]
        return shown

    def approve(self, call):
        """The call once it has ended, or come back."""
        response = self.cast.reviewer.approve(call)
        assert response.status_code == 200, response.text
        return self.cast.back_in_review(call)

    def rows(self, call, **page):
        return self.cast.reviewer.get(f"/approvals/{call['id']}/rows", **page).json()["items"]
