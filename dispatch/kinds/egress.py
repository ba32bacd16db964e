"""Turning the catalog's credentials into what the egress door adds."""

from collections.abc import Iterable

from dispatch.config.document import Bundle
from dispatch.kinds.base import Failure, Invocation
from sandbox.egress import Credential


def missing_secret(name: str) -> Failure:
    message = f"This tool is not set up: an operator must set the secret {name}."
    return Failure("gateway", "missing_secret", message, no_effect=True)


def credentials_for(
    names: Iterable[str], bundle: Bundle, invocation: Invocation
) -> list[Credential] | Failure:
    credentials = []
    for name in names:
        entry = bundle.config.credentials[name]
        values = {secret: invocation.secret(secret) for secret in (entry.secret, entry.client_cert) if secret}
        for secret, value in values.items():
            if not value:
                return missing_secret(secret)
        value, client_cert = values.get(entry.secret or ""), values.get(entry.client_cert or "")
        credentials.append(Credential(entry.hosts, entry.header, entry.prefix, value, entry.ca, client_cert))
    return credentials
