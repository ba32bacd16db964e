"""The `http` section of a tool, and credentials."""

from dispatch.config.units import Section


class CredentialConfig(Section):
    hosts: list[str]
    header: str = "Authorization"
    prefix: str = ""
    secret: str | None = None
    ca: str | None = None
    client_cert: str | None = None


class HttpConfig(Section):
    method: str = "GET"
    url: str
    credential: str | None = None
