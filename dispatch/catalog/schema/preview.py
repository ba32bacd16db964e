"""The expressions that turn a resource into an inspection. `http` and `mock` tools share them."""

from typing import Annotated

from pydantic import AfterValidator, Field

from dispatch.values.units import Section
from dispatch.values.volatile import checked

ErrorCode = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_.-]{0,63}$")]


class BusinessRefusal(Section):
    when: str
    """An expression."""
    code: ErrorCode
    """The error's code."""
    message: str
    """What the model is told."""


class PreviewConfig(Section):
    id: str | None = None
    """An expression. Writes with the same id take turns, so give tools that change one thing the same id. By
    default, what is read."""
    version: str | None = None
    """An expression for what an approval binds. By default the ETag, or else a hash of what is read."""
    summary: str | None = None
    """An expression for the reviewer's headline."""
    before: str | None = None
    """An expression. By default, the fields that `after` touches. Without `after`, it is shown as what will
    be removed. `'null'` is for a creation."""
    after: str | None = None
    """An expression for a JSON merge patch, which is applied to `before`."""
    replaces: bool = False
    """`after` is the whole resource, so whatever it lacks is shown as removed."""
    patch: str | None = None
    """In place of `after`, an expression for a JSON Patch. One that does not fit gives no before and
    after."""
    inferred: bool = False
    """The page says that the preview is worked out from the request, and shows only the fields that are
    sent."""
    link: str | None = None
    """An expression for a web address to show the reviewer."""
    refuse: list[BusinessRefusal] = []
    """Business reasons to decline."""
    volatile: list[Annotated[str, AfterValidator(checked)]] = []
    """Paths in the request or the preview that may change between the vote and the effect."""
