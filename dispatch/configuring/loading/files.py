"""Bringing the files that a configuration names into its bundle, so that a catalog stands alone."""

import os
import ssl
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path

from dispatch.catalog.problems import BadFile, Place, Problem
from dispatch.catalog.registry import kind_class, kinds_named
from dispatch.catalog.schema.document import Bundle, Config
from dispatch.catalog.schema.oauth import OAuthConfig
from dispatch.configuring.loading.reading import read_text

MAX_SOURCE_FILES = 500
MAX_SOURCE_BYTES = 8 * 1024**2


def gather(config: Config, folder_of: Callable[[Place], Path]) -> tuple[Bundle, list[Problem]]:
    problems = []
    sources = {}
    for name, tool in config.tools.items():
        kind = kind_class(tool) if kinds_named(tool) else None
        if kind and kind.source_key and (path := reduce(getattr, kind.source_key, tool)) is not None:
            file = folder_of(("tools", name)) / str(path)
            try:
                sources[name] = _source(file) if kind.takes_folder else {str(path): read_text(file)}
            except BadFile as error:
                problems.append(Problem(("tools", name, *kind.source_key), str(error)))
    credentials = dict(config.credentials)
    for name, credential in config.credentials.items():
        try:
            if credential.ca is not None:
                authority = _authority(credential.ca, folder_of(("credentials", name)))
                credentials[name] = credential.model_copy(update={"ca": authority})
        except BadFile as error:
            problems.append(Problem(("credentials", name, "ca"), str(error)))
        if credential.oauth2:
            oauth = _with_resource(name, credential.oauth2, config, problems)
            credentials[name] = credentials[name].model_copy(update={"oauth2": oauth})
    if credentials:
        config = config.model_copy(update={"credentials": credentials})
    return Bundle(config=config, sources=sources), problems


def _with_resource(name: str, oauth: OAuthConfig, config: Config, problems: list[Problem]) -> OAuthConfig:
    """MCP asks for a token that is good for one server alone (RFC 8707)."""
    place, servers = ("credentials", name, "oauth2"), config.mcp_servers.values()
    urls = {each.url.partition("#")[0] for each in servers if each.url and each.credential == name}
    if len(urls) > 1 and not oauth.resource:
        problems.append(Problem(place, "a token is for one MCP server; give each a credential of its own"))
    elif urls and not oauth.resource:
        return oauth.model_copy(update={"resource": urls.pop()})
    elif not (oauth.token_url or oauth.issuer or (oauth.resource or "").startswith(("https://", "http://"))):
        problems.append(Problem(place, "give token_url or issuer, or name it as an MCP server's credential"))
    return oauth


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
