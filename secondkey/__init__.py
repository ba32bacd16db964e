"""The Django project. Importing it checks that its sibling packages are its own."""

from importlib.util import find_spec
from pathlib import Path

SIBLINGS = ("accounts", "approvals", "audit", "dispatch", "sandbox", "secondkey_common")


def _refuse_shadows() -> None:
    """Their names are common words, so another package may come first on the path."""
    for name in SIBLINGS:
        spec, ours = find_spec(name), Path(__file__).resolve().parent.with_name(name)
        if spec and spec.origin and (found := Path(spec.origin).resolve()).parent != ours:
            other = found.parent if spec.submodule_search_locations else found
            raise SystemExit(
                f"Error: {other} hides Secondkey's own package {name}. Run the `secondkey` command from an "
                "environment of its own, as `uv tool install` makes, and leave that place out of PYTHONPATH."
            )


_refuse_shadows()
