"""Settings that are harmless on one machine and unsafe on a network."""

from ipaddress import ip_network

from django.conf import settings


def unsafe_for_public() -> list[str]:
    """Each reason not to listen on a public address, with its remedy."""
    problems = []
    if not settings.PUBLIC_URL.startswith("https://"):
        problems.append(
            f"SECONDKEY_URL is {settings.PUBLIC_URL}, so keys, passwords and sessions would cross the "
            "network in the clear. Put a TLS proxy in front, and set SECONDKEY_URL to its https address."
        )
    if any(map(_is_everyone, settings.TRUSTED_PROXIES.split(","))):
        problems.append(
            "SECONDKEY_TRUSTED_PROXIES trusts every address, so a client could forge its own and escape "
            "the sign-in rate limits. List your proxies' addresses or networks."
        )
    keys = settings.DATA_FOLDER / "keys.json"
    if keys.exists() and keys.stat().st_mode & 0o007:
        problems.append(f"Every user of this machine may open {keys}. Run: chmod 600 {keys}")
    return problems


def _is_everyone(proxy: str) -> bool:
    try:
        return ip_network(proxy.strip(), strict=False).prefixlen == 0
    except ValueError:
        return proxy.strip() == "*"
