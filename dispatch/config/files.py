"""Bringing the files that a configuration names into its bundle, so that a catalog stands alone."""

import os
import ssl
from collections.abc import Iterator
from pathlib import Path

from dispatch.config.document import Bundle, Config
from dispatch.config.problems import BadFile, Problem
from dispatch.config.reading import read_text

MAX_SOURCE_FILES = 500
MAX_SOURCE_BYTES = 8 * 1024**2


def gather(config: Config, folder: Path) -> tuple[Bundle, list[Problem]]:
    problems = []
    sources = {}
    for name, tool in config.tools.items():
        try:
            if tool.python is not None:
                sources[name] = _source(folder / tool.python)
            elif tool.mock and tool.mock.recording:
                sources[name] = {tool.mock.recording: read_text(folder / tool.mock.recording)}
        except BadFile as error:
            key = ("mock", "recording") if tool.python is None else ("python",)
            problems.append(Problem(("tools", name, *key), str(error)))
    credentials = dict(config.credentials)
    for name, credential in config.credentials.items():
        try:
            if credential.ca is not None:
                credentials[name] = credential.model_copy(update={"ca": _authority(credential.ca, folder)})
        except BadFile as error:
            problems.append(Problem(("credentials", name, "ca"), str(error)))
    if credentials:
        config = config.model_copy(update={"credentials": credentials})
    return Bundle(config=config, sources=sources), problems


def _source(path: Path) -> dict[str, str]:
    files = {}
    size = 0
    for file in _files_under(path) if path.is_dir() else [path]:
        text = files[file.name if file == path else file.relative_to(path).as_posix()] = read_text(file)
        size += len(text)
        if len(files) > MAX_SOURCE_FILES or size > MAX_SOURCE_BYTES:
            most = f"{MAX_SOURCE_FILES} files and {MAX_SOURCE_BYTES // 1024**2} MB"
            raise BadFile(f"{path}: a tool's source may have at most {most}")
    return files


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__pycache__")
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _authority(written: str, folder: Path) -> str:
    text = written if "-----BEGIN" in written else read_text(folder / written)
    if "PRIVATE KEY" in text:
        raise BadFile("it holds a private key, which a catalog must not store; give only the certificate")
    text = text.encode("ascii", "ignore").decode()  # bundles name their authorities in comments
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, ValueError):
        raise BadFile("it is not a certificate in PEM form") from None
    return text
