"""How well, and how fast, descriptions import. docs/benchmarks/accuracy.md has the method."""

import argparse
import resource
import tempfile
from pathlib import Path

from secondkey.startup import set_up_django
from tests.support.processes import Instance

PREVIEWS = {"before", "after", "patch", "dry_run"}


def shares(imported):
    """How many writes have a before and after, out of how many."""
    shown = {name for name in imported.pairings if PREVIEWS & imported.tools[name]["http"]["inspect"].keys()}
    readable = {name for name, each in imported.pairings.items() if each.own or each.made}
    return {
        "with a matching GET": (len(shown & readable), len(readable)),
        "all": (len(shown), len(imported.pairings)),
    }


def seconds_to_apply(path):
    """Of processor time, for both commands, on an instance that exists."""
    with tempfile.TemporaryDirectory() as folder, Instance(Path(folder)) as instance:
        instance.run("agent", "add", "first", "--role", "support")
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        instance.run(
            "tools", "import", "openapi", path.resolve(), "--base-url", "localhost:1", "-o", "s.yaml"
        )
        instance.run("apply", "s.yaml")
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main():
    parser = argparse.ArgumentParser(prog="./dev bench openapi", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=[Path("examples/openapi/openapi.yaml")])
    files = parser.parse_args().files
    set_up_django()
    from dispatch.configuring.importers.openapi.description import Description
    from dispatch.configuring.importers.openapi.tools import Choices, import_openapi

    print("| | MB | Operations imported | Before and after: with a matching GET | Of all writes | Seconds |")
    print("|---|---|---|---|---|---|")
    for path in files:
        description = Description(path)
        imported = import_openapi(description, description.operations, Choices(base_url="localhost:1"))
        counts = [
            (len(imported.tools), len(imported.tools) + len(imported.skipped)),
            *shares(imported).values(),
        ]
        cells = [f"{path.stat().st_size / 1e6:.1f}", *(f"{part} of {whole}" for part, whole in counts)]
        print(f"| {path.stem} | {' | '.join(cells)} | {seconds_to_apply(path):.1f} |", flush=True)


if __name__ == "__main__":
    main()
