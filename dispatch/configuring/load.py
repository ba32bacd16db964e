"""From a file to a checked bundle. Nothing here touches the database."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dispatch.catalog.in_force import Catalog
from dispatch.catalog.problems import BadFile, Problem
from dispatch.catalog.schema.document import Bundle, Config
from dispatch.configuring.checks.names import Agents, name_problems
from dispatch.configuring.checks.policy import policy_problems
from dispatch.configuring.checks.schemas import schema_problems
from dispatch.configuring.checks.tools import check_tools
from dispatch.configuring.checks.vouching import vouching_problems
from dispatch.configuring.loading.files import gather
from dispatch.configuring.loading.includes import Gathered
from dispatch.configuring.loading.mcp_tools import as_written, with_mcp_tools
from dispatch.configuring.loading.pins import read_pins
from dispatch.configuring.loading.reading import Document
from dispatch.configuring.loading.shape import fit
from dispatch.values.units import LEAST_RETENTION


@dataclass(frozen=True)
class Loaded:
    catalog: Catalog
    document: Gathered
    warnings: list[Problem]


def load_file(path: Path | str) -> Bundle:
    return load(path).catalog.bundle


def load(path: Path | str, agents: Agents | None = None) -> Loaded:
    document = Gathered(Document(Path(path)))
    return check(document, lambda config: _with_files(config, document), agents)


def _with_files(config: Config, document: Gathered) -> tuple[Bundle, list[Problem]]:
    bundle, problems = gather(config, document.folder_of)
    pins = {}
    for name, server in config.mcp_servers.items():
        try:
            pins[name] = read_pins(document.folder_of(("mcp_servers", name)) / server.pins_file(name))
        except BadFile as error:
            problems.append(Problem(("mcp_servers", name, "pins"), str(error)))
    return (bundle.model_copy(update={"pins": pins}) if pins else bundle), problems


def check(
    document: Gathered, bundled: Callable[[Config], tuple[Bundle, list[Problem]]], agents: Agents | None
) -> Loaded:
    """Raises BadFile with every fault of form or, when there is none, every fault of meaning."""
    config = fit(document.value, Config)
    if isinstance(config, list):
        raise BadFile(*document.describe(config))
    bundle, problems = bundled(config)
    catalog = Catalog(with_mcp_tools(bundle, problems))
    sound_tools = check_tools(catalog, problems)
    problems += [
        *schema_problems(sound_tools),
        *policy_problems(catalog, sound_tools),
        *vouching_problems(catalog, sound_tools),
        *name_problems(catalog.config, agents),
        *_unit_problems(document.value),
        *_retention_problems(document.value.get("retention"), config.retention),
    ]
    problems = as_written(problems, catalog.config)
    if faults := [problem for problem in problems if not problem.is_warning]:
        raise BadFile(*document.describe(faults))
    return Loaded(catalog, document, problems)


def _unit_problems(written: dict[str, Any]) -> Iterator[Problem]:
    """Durations that loosen a guard if days or minutes were meant. Stored catalogs hold bare numbers."""
    for section in ("rules", "budgets", "rate_limits"):
        for index, entry in enumerate(written.get(section) or ()):
            after = (entry.get("escalate") or {}).get("after")
            for keys, value in ((("window",), entry.get("window")), (("escalate", "after"), after)):
                if isinstance(value, int | float):
                    message = f"it needs a unit; write it like {value}s, {value}m, {value}h or {value}d"
                    yield Problem((section, index, *keys), message)


def _retention_problems(written: object, seconds: float | None) -> Iterator[Problem]:
    """Not a part of the model, which must go on reading stored catalogs."""
    if isinstance(written, int | float):
        yield Problem(("retention",), "it needs a unit; write it like 90d, 6mo or 1y")
    elif seconds and seconds < LEAST_RETENTION:
        message = f"it must be at least 1d, and {written} is less; write it like 90d, 6mo or 1y"
        yield Problem(("retention",), message)
