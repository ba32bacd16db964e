"""`secondkey sandbox build`."""

from pathlib import Path

import click

from sandbox.profile import Profile
from secondkey.cli.catalog import printable
from secondkey.cli.common import tenant_option
from secondkey.startup import open_tenant, set_up_django
from secondkey_common.errors import Refusal


@click.group()
def sandbox() -> None:
    """Prepare what sandboxed tools run in."""


@sandbox.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--again", is_flag=True, help="Make requirements and snapshots afresh.")
@tenant_option
def build(file: Path | None, again: bool, tenant: str) -> None:
    """Make the images, requirements and snapshots that FILE's tools need, or the catalog's in force."""
    if file:
        set_up_django()
    else:
        open_tenant(tenant)
    from dispatch.catalog.in_force import current_catalog
    from dispatch.configuring.load import load
    from dispatch.kinds.sandboxed.kind import tools_by_profile
    from dispatch.kinds.sandboxed.sandboxes import sandbox_settings
    from sandbox.errors import SandboxError
    from sandbox.rungs.ladder import Ladder

    wanted = _builds(tools_by_profile(load(file).catalog if file else current_catalog(tenant)))
    ladder = Ladder(sandbox_settings())
    if not wanted:
        click.echo("No tool needs an image or requirements.")
    try:
        for profile, tools in wanted.items():
            base = (
                "This machine's Python"
                if profile.isolation == "process"
                else profile.image or "The default image"
            )
            base = (
                f"A virtual machine from {profile.image or 'the default image'}"
                if profile.isolation == "microvm"
                else base
            )
            click.secho(" with ".join(filter(None, (base, ", ".join(profile.requirements)))), bold=True)
            made = ladder.build(profile, _show, again=again)
            click.echo(f"  Ready: {made[:19]}" + (f", for {', '.join(sorted(tools))}" if tools else ""))
    except SandboxError as error:
        raise Refusal(printable(str(error))) from error


def _builds(profiles: dict[Profile, list[str]]) -> dict[Profile, list[str]]:
    """Without what has no bearing on a build. A catalog that needs no Docker is not made to have it."""
    wanted: dict[Profile, list[str]] = {}
    if not profiles or any(each.isolation not in ("none", "process") for each in profiles):
        wanted[Profile()] = []
    for profile, tools in profiles.items():
        if profile.isolation == "microvm":  # a snapshot has its limits in it
            wanted[profile] = tools
        elif profile.isolation not in ("none", "process"):
            wanted.setdefault(Profile(image=profile.image, requirements=profile.requirements), []).extend(
                tools
            )
        elif profile.requirements:
            wanted.setdefault(
                Profile("process", profile.prefer, requirements=profile.requirements), []
            ).extend(tools)
    return wanted


def _show(progress: str) -> None:
    click.echo(f"  {printable(progress)}", err=True)
