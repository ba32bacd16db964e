"""From a file to a checked bundle. Nothing here touches the database."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dispatch.catalog import Catalog
from dispatch.config.document import Bundle, Config
from dispatch.config.files import gather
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
    return check(document, lambda config: gather(config, document.path.parent))


def check(document: Document, bundled: Callable[[Config], tuple[Bundle, list[Problem]]]) -> Loaded:
    """Raises BadFile with every fault of form or, when there is none, every fault of meaning."""
    config = fit(document.value, Config)
    if isinstance(config, list):
        raise BadFile(*document.describe(config))
    bundle, problems = bundled(config)
    catalog = Catalog(bundle)
    sound_tools = check_tools(catalog, problems)
    problems += policy_problems(catalog, sound_tools)
    if faults := [problem for problem in problems if not problem.is_warning]:
        raise BadFile(*document.describe(faults))
    return Loaded(catalog, document, problems)
