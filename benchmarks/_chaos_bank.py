"""The upstream of the chaos run, which keeps its own ledger, and the catalog in front of it.

GET  /accounts/{id}
POST /accounts/{id}/pay       ignores Idempotency-Key, so each repeat is another effect
POST /accounts/{id}/pay-once  honours it
"""

import random
import time
from collections import Counter
from typing import NamedTuple

import psycopg

from secondkey.demo.shop import Reply, Shop
from tests.support.postgres import Postgres

LONGEST_PAUSE = 0.08
HELD = {"held_pay", "held_pay_once", "held_python_pay", "held_sql_pay"}
READS = {"look", "python_look"}

PYTHON_TOOL = """
def look(args, ctx):
    return ctx.http("GET", f"BANK/accounts/{args['account']}").raise_for_status().json()

def inspect(args, ctx):
    found = look(args, ctx)
    return {"id": f"account/{args['account']}", "version": str(found["revision"]), "resource": found}

def run(args, ctx):
    if "cents" not in args:
        return look(args, ctx)
    url = f"BANK/accounts/{args['account']}/pay"
    answer = ctx.http("POST", url, json=args, headers={"If-Match": ctx.version})
    if answer.status == 412:
        ctx.conflict()
    return answer.raise_for_status().json()
"""


class Effect(NamedTuple):
    mark: str  # each proposed call has its own
    cents: int
    at: float


class Books(Postgres):
    """A database that SQL tools pay into. Nothing in it stops a payment from being entered twice."""

    def __enter__(self):
        super().__enter__()
        with psycopg.connect(self.url) as admin:
            admin.execute(
                """CREATE ROLE app LOGIN;
                CREATE TABLE payments (
                    id serial PRIMARY KEY, mark text, cents int, at timestamptz DEFAULT clock_timestamp()
                );
                ALTER TABLE payments OWNER TO app"""
            )
        return self

    @property
    def secret(self):
        return f"{self.url.replace('postgres@', 'app@')}/postgres"

    @property
    def ledger(self):
        with psycopg.connect(self.url) as admin:
            rows = admin.execute("SELECT mark, cents, at FROM payments")
            return [Effect(mark, cents, at.timestamp()) for mark, cents, at in rows]


class Bank(Shop):
    """With a `seed` it pauses before and after each effect, and spoils about one write in thirty."""

    def __init__(self, seed=None):
        super().__init__()
        self.ledger = []
        self._seed, self._revisions, self._tries = seed, Counter(), Counter()
        self._server.handle_error = lambda *_: None  # its callers die in the middle of requests

    def answer(self, request):
        _, _, account, *action = request.path.split("/")
        if not action:
            return Reply(200, {"revision": self._revisions[account]})
        if self._seed is None:
            return self._pay(account, action[0], request)
        mark = request.body["mark"]
        self._tries[mark] += 1
        dice = random.Random(f"{self._seed} {mark} {self._tries[mark]}")
        luck = dice.randrange(100)
        time.sleep(dice.uniform(0, LONGEST_PAUSE))
        if luck == 0:
            return Reply(500, {"error": "It broke before the effect."})
        if luck == 1:
            return Reply(422, {"error": "It was declined."})
        reply = self._pay(account, action[0], request)
        time.sleep(dice.uniform(0, LONGEST_PAUSE))
        return Reply(500, {"error": "It broke after the effect."}) if luck == 2 else reply

    def _pay(self, account, action, request):
        key = request.headers["Idempotency-Key"] if action == "pay-once" else object()
        with self._lock:
            if key not in self._replies:
                if request.headers.get("If-Match", "").strip('"') not in ("", str(self._revisions[account])):
                    return Reply(412, {"error": "The account has changed."})
                self._revisions[account] += 1
                self.ledger.append(Effect(request.body["mark"], request.body["cents"], time.time()))
                self._replies[key] = Reply(200, {"paid": request.body["cents"]})
            return self._replies[key]

    def catalog(self, folder, *, sandboxed, sql=False):
        account = f"{self.url}/accounts/{{account}}"
        inspect = {"url": account, "id": '"account/" + args.account', "version": "string(resource.revision)"}
        fields = {"account": {"type": "string"}, "mark": {"type": "string"}, "cents": {"type": "integer"}}

        def write(action, *, inspected=True):
            checked = {"inspect": inspect, "headers": {"If-Match": "{version}"}} if inspected else {}
            http = {"method": "POST", "url": f"{account}/{action}", **checked}
            return {"conditional": inspected, "idempotent": action == "pay-once", "http": http}

        tools = {
            "look": {"http": {"url": account, "query": "{}"}},
            "send": write("pay", inspected=False),
            "send_once": write("pay-once", inspected=False),
            "pay": write("pay"),
            "pay_once": write("pay-once"),
            "held_pay": write("pay"),
            "held_pay_once": write("pay-once"),
        }
        if sandboxed:
            (folder / "tool.py").write_text(PYTHON_TOOL.replace("BANK", self.url))
            python = {"python": "tool.py", "sandbox": {"egress": [self.address]}}
            tools |= {name: dict(python) for name in ("python_look", "python_pay", "held_python_pay")}
        if sql:
            statement = "INSERT INTO payments (mark, cents) VALUES (%(mark)s, %(cents)s)"
            entry = {"connection": {"secret": "BOOKS"}, "tables": ["public.payments"], "statement": statement}
            tools |= {name: {"sql": entry} for name in ("sql_pay", "held_sql_pay")}
        for name, tool in tools.items():
            tool["effect"], tool["high_impact"] = "read" if name in READS else "write", name in HELD
            tool["input"] = {"type": "object", "properties": fields, "required": ["account", "mark"]}
        return {
            "version": 1,
            "tools": tools,
            "rules": [{"name": "support", "roles": ["support"], "then": "allow"}],
            "budgets": [
                {"name": "calls", "per": "agent", "window": "1d", "measure": "calls", "limit": 10**9}
            ],
        }
