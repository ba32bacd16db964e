"""The expressions that turn a resource into an inspection. `http` and `mock` tools share them."""

from typing import Annotated

from pydantic import Field

from dispatch.config.units import Section

ErrorCode = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_.-]{0,63}$")]


class BusinessRefusal(Section):
    when: str
    code: ErrorCode
    message: str


class PreviewConfig(Section):
    id: str | None = None
    version: str | None = None
    summary: str | None = None
    before: str | None = None
    after: str | None = None
    link: str | None = None
    refuse: list[BusinessRefusal] = []
