import click

from secondkey.cli.common import tenant_option
from secondkey.startup import open_tenant
from secondkey_common.templatetags.inert import inert_plain


@click.command()
@click.option("--writes", is_flag=True, help="Every write, by every agent.")
@click.option("--agent", metavar="NAME", help="Every call by this agent.")
@click.option("--tool", metavar="NAME", help="Every call to this tool.")
@click.option("--reason", default="", help="Shown on every page, and kept in the audit log.")
@click.option("--lift", is_flag=True, help="End the freeze.")
@tenant_option
def freeze(writes: bool, agent: str | None, tool: str | None, reason: str, lift: bool, tenant: str) -> None:
    """Stop an agent, a tool or all writes. With no option, list what is frozen.

    New calls are denied, and so are approved calls that have not started.
    """
    asked = {"writes": "" if writes else None, "agent": agent, "tool": tool}
    chosen = [(scope, target) for scope, target in asked.items() if target is not None]
    if len(chosen) > 1 or (not chosen and (lift or reason)):
        raise click.UsageError("Give one of --writes, --agent NAME and --tool NAME.")
    open_tenant(tenant)
    from dispatch import actions
    from dispatch.models import Freeze

    for scope, target in chosen:
        if lift:
            actions.lift(tenant, scope, target, actor="cli")
        else:
            actions.freeze(tenant, scope, target, reason=reason, actor="cli")
    in_force = Freeze.objects.filter(tenant_id=tenant).order_by("id")
    for each in in_force:
        what = f"{each.scope} {each.target}" if each.target else "all writes"
        why = f": {each.reason}" if each.reason else ""
        click.echo(inert_plain(f"Frozen: {what}, by {each.set_by} at {each.set_at:%Y-%m-%d %H:%M} UTC{why}"))
    if not in_force:
        click.echo("Nothing is frozen.")
