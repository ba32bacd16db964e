"""`secondkey audit erase`."""

import click

from secondkey.cli.audit.waiting import catch_up
from secondkey.cli.common import tenant_option
from secondkey.startup import open_tenant
from secondkey_common.errors import Refusal, Unavailable


@click.command()
@click.option("--principal", required=True, help="Their id, exactly as agents gave it.")
@click.option("--reason", default="request", help="Kept for ever, so name a ticket and not a person.")
@click.confirmation_option(prompt="This cannot be undone. Erase?")
@tenant_option
def erase(principal: str, reason: str, tenant: str) -> None:
    """Erase the payloads of everything done for one principal. The proofs stay valid."""
    open_tenant(tenant)
    from secondkey.operations.erasure import erase_principal

    if warning := catch_up(tenant):
        raise Unavailable(warning)
    outcome = erase_principal(tenant, principal, reason=reason, actor="cli")
    click.echo(
        f"Erased {outcome.calls:,} calls, {outcome.runs:,} runs and {outcome.events:,} events' payloads."
    )
    if outcome.connections:
        click.echo(f"Deleted {outcome.connections:,} connections, with their tokens.")
    if outcome.left:
        raise Refusal(
            f"These calls are still open or have an unknown outcome: {', '.join(outcome.left)}. "
            "Decide, cancel or settle them, then run this again."
        )
