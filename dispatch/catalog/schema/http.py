"""The `http` section of a tool, and credentials."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from dispatch.catalog.schema.oauth import OAuthConfig
from dispatch.catalog.schema.preview import PreviewConfig
from dispatch.catalog.schema.sandbox import Host
from dispatch.values.units import Section, as_sent


def _upper(value: object) -> object:
    return value.upper() if isinstance(value, str) else value


def _whole_number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


Method = Annotated[Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(_upper)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]
HeaderValue = Annotated[str, BeforeValidator(_whole_number_as_text)]
MediaType = Annotated[str, Field(pattern=r"^[\w.+-]+/[\w.+-]+$")]
StyleName = Literal[
    "form",
    "simple",
    "label",
    "matrix",
    "spaceDelimited",
    "pipeDelimited",
    "tabDelimited",
    "deepObject",
    "json",
    "file",
]


class SecretHeader(Section):
    secret: str
    """The name of a stored secret."""
    prefix: str = Field("", pattern=r"^[ -~]*$")
    """What stands before it."""


class CredentialConfig(Section):
    hosts: list[Host] = Field(min_length=1)
    """The only hosts that get it, such as `api.example.com:443` or `*.example.com`. The port defaults to
    443."""
    header: HeaderName = "Authorization"
    """The header that carries the secret."""
    prefix: str = Field("", pattern=r"^[ -~]*$")
    """What stands before the secret, such as `"Bearer "`."""
    secret: str | None = None
    """The name given to `secondkey secret set NAME`."""
    headers: dict[HeaderName, SecretHeader] = {}
    """For a service that takes several keys: each header's secret."""
    ca: str | None = None
    """A PEM file of the only authorities to trust for these hosts."""
    client_cert: str | None = None
    """The name of a secret that holds a PEM certificate and its key."""
    oauth2: OAuthConfig | None = None
    """In place of `secret`: a token that the gateway gets by OAuth."""

    @property
    def oauth(self) -> OAuthConfig:
        assert self.oauth2
        return self.oauth2

    @property
    def all_headers(self) -> dict[str, SecretHeader]:
        own = {self.header: SecretHeader(secret=self.secret, prefix=self.prefix)} if self.secret else {}
        return own | self.headers

    @property
    def secrets(self) -> list[str]:
        others = [self.client_cert, self.oauth2.secret if self.oauth2 else None]
        return [*(each.secret for each in self.all_headers.values()), *filter(None, others)]


class Style(Section):
    """How one parameter or field is written, in OpenAPI's words."""

    style: StyleName
    """OpenAPI's name for it, or `json`, or `file`."""
    explode: bool | None = None
    """By default, only `form` explodes."""
    type: MediaType | None = None
    """The media type of a part in a multipart body."""

    @property
    def explodes(self) -> bool:
        return self.style == "form" if self.explode is None else self.explode


def _style_by_name(value: object) -> object:
    return {"style": value} if isinstance(value, str) else value


class DryRun(Section):
    query: dict[str, Annotated[str, BeforeValidator(as_sent)]] = {}
    """Parameters that turn on the service's trial mode, as in `{dryRun: All}`."""
    headers: dict[HeaderName, Annotated[str, BeforeValidator(as_sent)]] = {}
    """Headers that turn it on."""
    url: str | None = None
    """Another address, which only tries the write."""


class InspectConfig(PreviewConfig):
    url: str | list[str] = []
    """What to read. Of a list, the first that the arguments can fill. With none, nothing is read, and an
    approval binds only the arguments."""
    method: Annotated[Literal["GET", "POST"], BeforeValidator(_upper)] = "GET"
    """`POST` reads from a service such as GraphQL. It must change nothing."""
    body: str | None = None
    """With `POST`, an expression for its JSON."""
    resource: str | None = None
    """An expression over `result`, such as `result.data.order`. Null means missing. By default, the whole
    answer."""
    omit: list[str] = []
    """Paths to drop from the resource, such as `metadata.managedFields`."""
    also: dict[str, str] = {}
    """More GETs, as `{name: url}`. Each is put at `resource.name`, and is null on a 404. These URLs may use
    `{resource.x}`."""
    missing: Literal["deny", "allow"] = "deny"
    """`allow` lets a write create the resource: `resource` is null, and `If-Match` becomes `If-None-Match:
    *`."""
    dry_run: DryRun | None = None
    """Ask the service itself what the write would make."""

    @property
    def urls(self) -> list[str]:
        return [self.url] if isinstance(self.url, str) else self.url


class HttpConfig(Section):
    method: Method = "GET"
    """`PUT`, `PATCH` and `DELETE` need `effect: write`."""
    url: str
    """The address, with placeholders such as `{order}`."""
    credential: str | None = None
    """The name of a credential for the URL's host."""
    encoding: Literal["json", "form", "multipart", "raw"] = "json"
    """How the body is sent."""
    body: str | None = None
    """An expression. `'null'` sends none. By default, a POST, PUT or PATCH sends the arguments that the URL
    and `query` did not use."""
    query: str | None = None
    """An expression that gives a map. A list repeats its key, and a map nests in brackets. By default,
    methods with no body send the unused arguments."""
    cookies: str | None = None
    """An expression that gives a map."""
    headers: dict[HeaderName, HeaderValue] = {}
    """Values may have placeholders."""
    styles: dict[str, Annotated[Style, BeforeValidator(_style_by_name)]] = {}
    """How a list or a map is written, by place and name, as in `{query.ids: form}`."""
    response_headers: list[HeaderName] = []
    """Headers to show the model after the result, such as `Link`. `redact` covers them."""
    conflict: list[Annotated[int, Field(ge=400, le=499)]] = [412]
    """The statuses that mean the version has moved. Only a 4xx promises that nothing was changed."""
    inspect: InspectConfig | None = None
    """A read of the resource, for the preview. It is made before the decision, and again just before the
    effect."""

    def styles_in(self, place: str) -> dict[str, Style]:
        """By name, of those written as `place.name`."""
        return {
            key.removeprefix(f"{place}."): style
            for key, style in self.styles.items()
            if key.startswith(f"{place}.")
        }
