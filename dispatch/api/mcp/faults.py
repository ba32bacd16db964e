"""Faults, in the terms that an MCP client understands."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError
from mcp import MCPError
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST

from dispatch.values.strict import sanitize
from secondkey_common.errors import NotFound, Refusal, TryLater, Unavailable

logger = logging.getLogger(__name__)


@contextmanager
def as_refusals() -> Iterator[None]:
    try:
        yield
    except (OperationalError, InterfaceError) as error:
        logger.warning("The database is unavailable: %s", error)
        raise Unavailable("The database is unavailable. Try again shortly.") from error


@contextmanager
def as_protocol_errors() -> Iterator[None]:
    try:
        with as_refusals():
            yield
    except MCPError:
        raise
    except Refusal as refusal:
        code = INVALID_PARAMS if isinstance(refusal, NotFound) else INVALID_REQUEST
        code = INTERNAL_ERROR if isinstance(refusal, TryLater) else code
        raise MCPError(code, sanitize(str(refusal))) from None
    except Exception:
        logger.exception("A fault while answering an MCP request")
        raise MCPError(INTERNAL_ERROR, "The gateway met a fault of its own.") from None
