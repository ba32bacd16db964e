"""Previews the rows that an UPDATE would change, and commits only if they are unchanged."""

import hashlib

import psycopg

MOST_ROWS = 200
NEW_PRICE = "round(cents * (100 + %(percent)s) / 100.0)::int"
# xmin changes with every write to a row, so the version covers the columns that are not shown too.
ROWS = f"SELECT sku, xmin::text, cents, {NEW_PRICE} FROM products WHERE category = %(category)s ORDER BY sku"
UPDATE = f"UPDATE products SET cents = {NEW_PRICE} WHERE sku = ANY(%(skus)s)"


def version_of(rows):
    return hashlib.sha256(repr(rows).encode()).hexdigest()


def inspect(args, ctx):
    with psycopg.connect() as database:
        database.read_only = True
        rows = database.execute(f"{ROWS} LIMIT {MOST_ROWS + 1}", args).fetchall()
    if not rows:
        return None
    found = {
        "id": f"category/{args['category']}",
        "version": version_of(rows),
        "resource": {"rows": len(rows)},
    }
    if len(rows) > MOST_ROWS:
        return {
            **found,
            "refusal": {"code": "too_many_rows", "message": f"More than {MOST_ROWS} would change."},
        }
    return {
        **found,
        "summary": f"Change {len(rows)} prices in {args['category']} by {args['percent']:+}%",
        "before": {sku: {"cents": before} for sku, _, before, _ in rows},
        "after": {sku: {"cents": after} for sku, _, _, after in rows},
    }


def run(args, ctx):
    try:
        database = psycopg.connect()
    except psycopg.OperationalError:
        ctx.fail("database_unavailable", "The database could not be reached.")
    with database:  # commits on leaving, and rolls back if anything is raised
        rows = database.execute(f"{ROWS} FOR UPDATE", args).fetchall()
        if version_of(rows) != ctx.version:
            ctx.conflict()
        # By key, so that a row which joins the category at this instant is left alone.
        changed = database.execute(UPDATE, {**args, "skus": [sku for sku, *_ in rows]}).rowcount
    return {"changed": changed}
