"""The `http` section of a tool, and credentials."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from dispatch.config.preview import PreviewConfig
from dispatch.config.sandbox import Host
from dispatch.config.units import Section


def _upper(value: object) -> object:
    return value.upper() if isinstance(value, str) else value


def _whole_number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


Method = Annotated[Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(_upper)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]
HeaderValue = Annotated[str, BeforeValidator(_whole_number_as_text)]


class CredentialConfig(Section):
    hosts: list[Host] = Field(min_length=1)
    header: HeaderName = "Authorization"
    prefix: str = Field("", pattern=r"^[ -~]*$")
    secret: str | None = None
    ca: str | None = None  # a file's path as written; its PEM text once loaded
    client_cert: str | None = None  # the name of a secret that holds a certificate and its key


class InspectConfig(PreviewConfig):
    url: str
    also: dict[str, str] = {}
    missing: Literal["deny", "allow"] = "deny"


class HttpConfig(Section):
    method: Method = "GET"
    url: str
    credential: str | None = None
    encoding: Literal["json", "form"] = "json"
    body: str | None = None
    query: str | None = None
    headers: dict[HeaderName, HeaderValue] = {}
    # Only a 4xx promises that nothing was changed.
    conflict: list[Annotated[int, Field(ge=400, le=499)]] = [412]
    inspect: InspectConfig | None = None
