"""Turning the catalog's credentials into what the egress door adds."""

from collections.abc import Iterable, Sequence

from dispatch.catalog.kind import Failure, Invocation
from dispatch.catalog.schema.document import Bundle
from dispatch.oauth.tokens import access_token
from sandbox.egress import Credential


def missing_secret(name: str) -> Failure:
    message = f"This tool is not set up: an operator must set the secret {name}."
    return Failure("gateway", "missing_secret", message, no_effect=True)


def credentials_for(
    names: Iterable[str], bundle: Bundle, invocation: Invocation, *, rejected: Sequence[Credential] = ()
) -> list[Credential] | Failure:
    """A name's token comes last. `rejected`: what this gave for one name, if that then met a 401."""
    credentials = []
    for name in names:
        entry = bundle.config.credentials[name]
        values = {secret: invocation.secret(secret) for secret in entry.secrets}
        for secret, value in values.items():
            if not value:
                return missing_secret(secret)
        client_cert = values.get(entry.client_cert or "")
        sent = [(header, each.prefix, values[each.secret]) for header, each in entry.all_headers.items()]
        if entry.oauth2:
            token = access_token(name, entry, invocation, rejected=rejected[-1].value if rejected else None)
            if isinstance(token, Failure):
                return token
            sent.append(
                (entry.header, entry.prefix if "prefix" in entry.model_fields_set else "Bearer ", token)
            )
        credentials += [
            Credential(entry.hosts, *each, entry.ca, client_cert) for each in sent or [("", "", None)]
        ]
    return credentials
