"""From a file to a checked bundle. Nothing here touches the database."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dispatch.catalog import Catalog
from dispatch.config.document import Bundle, Config
from dispatch.config.files import gather
from dispatch.config.mcp_pins import read_pins
from dispatch.config.mcp_tools import as_written, with_mcp_tools
from dispatch.config.policy_checks import policy_problems
from dispatch.config.problems import BadFile, Problem
from dispatch.config.reading import Document
from dispatch.config.shape import fit
from dispatch.config.tool_checks import check_tools


@dataclass(frozen=True)
class Loaded:
    catalog: Catalog
    document: Document
    warnings: list[Problem]


def load_file(path: Path | str) -> Bundle:
    return load(path).catalog.bundle


def load(path: Path | str) -> Loaded:
    document = Document(Path(path))
    return check(document, lambda config: _with_files(config, document.path.parent))


def _with_files(config: Config, folder: Path) -> tuple[Bundle, list[Problem]]:
    bundle, problems = gather(config, folder)
    pins = {}
    for name, server in config.mcp_servers.items():
        try:
            pins[name] = read_pins(folder / server.pins_file(name))
        except BadFile as error:
            problems.append(Problem(("mcp_servers", name, "pins"), str(error)))
    return (bundle.model_copy(update={"pins": pins}) if pins else bundle), problems


def check(document: Document, bundled: Callable[[Config], tuple[Bundle, list[Problem]]]) -> Loaded:
    """Raises BadFile with every fault of form or, when there is none, every fault of meaning."""
    config = fit(document.value, Config)
    if isinstance(config, list):
        raise BadFile(*document.describe(config))
    bundle, problems = bundled(config)
    catalog = Catalog(with_mcp_tools(bundle, problems))
    sound_tools = check_tools(catalog, problems)
    problems += policy_problems(catalog, sound_tools)
    problems = as_written(problems, catalog.config)
    if faults := [problem for problem in problems if not problem.is_warning]:
        raise BadFile(*document.describe(faults))
    return Loaded(catalog, document, problems)
