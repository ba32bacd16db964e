"""A configuration that was pasted or uploaded. Nothing on the server is opened because it names it."""

from functools import partial
from pathlib import Path

from dispatch.catalog import Catalog
from dispatch.config.document import Bundle, Config
from dispatch.config.load import Loaded, check
from dispatch.config.problems import Problem, warning
from dispatch.config.reading import Document
from dispatch.config.tools import ToolConfig

# For a Python tool whose source was never applied. It lets rules about the tool's resource be checked.
UNKNOWN_SOURCE = {"main.py": "def inspect(args, ctx): ...\ndef run(args, ctx): ...\n"}


def load_draft(name: str, data: bytes, current: Catalog) -> Loaded:
    """The files that it names are taken from the catalog in force, where that has them."""
    return check(Document(Path(name), data), partial(_gather, current))


def _gather(current: Catalog, config: Config) -> tuple[Bundle, list[Problem]]:
    applied = {_file_of(current.config.tools[name]): files for name, files in current.bundle.sources.items()}
    sources, tools, problems = {}, {}, []
    for name, tool in config.tools.items():
        if (file := _file_of(tool)) and file in applied:
            sources[name] = applied[file]
        elif tool.python is not None:
            sources[name] = UNKNOWN_SOURCE
            problems.append(
                warning(("tools", name, "python"), "no applied tool has this file, so it was not read")
            )
        elif tool.mock and tool.mock.recording:
            tool = tool.model_copy(update={"mock": tool.mock.model_copy(update={"recording": None})})
        if tool.sandbox.mounts:  # checking one would tell what the server has at its path
            tool = tool.model_copy(update={"sandbox": tool.sandbox.model_copy(update={"mounts": []})})
        tools[name] = tool
    return Bundle(config=config.model_copy(update={"tools": tools}), sources=sources), problems


def _file_of(tool: ToolConfig) -> tuple[str, str] | None:
    if tool.python is not None:
        return "python", tool.python
    return ("recording", tool.mock.recording) if tool.mock and tool.mock.recording else None
