"""What the pages share: their head, their tables, and reading descriptions from the source."""

import ast
import inspect
from itertools import pairwise

from secondkey_common.prose import unwrapped

GENERATED = "<!-- Generated from the code by `./dev docs`. Do not edit. -->"


def page_of(title, *blocks):
    return "\n\n".join(block.strip() for block in (GENERATED, f"# {title}", *blocks) if block) + "\n"


def table(headings, rows):
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def code(*names):
    return ", ".join(f"`{name}`" for name in names)


def link_to(heading):
    anchor = heading.lower().replace(" ", "-").replace("'", "")
    return f"[{heading}](#{anchor})"


def lead_and_rest(text):
    """The first paragraph, which fits in a cell or above a table, and what follows the table."""
    lead, _, rest = unwrapped(text).partition("\n\n")
    return lead, rest


def strings_under_fields(cls):
    """Of the fields that this class itself declares."""
    return {
        field.target.id: " ".join(after.value.value.split())
        for field, after in pairwise(ast.parse(inspect.getsource(cls)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }
