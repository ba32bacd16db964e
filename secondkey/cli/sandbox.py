"""`secondkey sandbox build`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from audit.errors import Refusal
from secondkey.cli.catalog import printable
from secondkey.cli.common import open_tenant, tenant_option

if TYPE_CHECKING:
    from sandbox.profile import Profile


@click.group()
def sandbox() -> None:
    """Prepare what sandboxed tools run in."""


@sandbox.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--again", is_flag=True, help="Install requirements afresh, though their image exists.")
@tenant_option
def build(file: Path | None, again: bool, tenant: str) -> None:
    """Make the images that the tools of FILE need, or those of the catalog in force."""
    open_tenant(tenant)
    from dispatch.catalog import current_catalog
    from dispatch.config.load import load
    from dispatch.kinds.sandboxed import tools_by_profile
    from sandbox import engine, images
    from sandbox.errors import SandboxError

    wanted = _images(tools_by_profile(load(file).catalog if file else current_catalog(tenant)))
    try:
        for (image, requirements), tools in wanted.items():
            click.secho(
                " with ".join(filter(None, (image or "The default image", ", ".join(requirements)))),
                bold=True,
            )
            made = images.build(engine.connect(), image, requirements, _show, again=again)
            click.echo(f"  Ready: {made[:19]}" + (f", for {', '.join(sorted(tools))}" if tools else ""))
    except SandboxError as error:
        raise Refusal(printable(str(error))) from error


def _images(profiles: "dict[Profile, list[str]]") -> dict[tuple[str, tuple[str, ...]], list[str]]:
    wanted: dict[tuple[str, tuple[str, ...]], list[str]] = {("", ()): []}
    for profile, tools in profiles.items():
        if profile.isolation not in ("none", "process"):
            wanted.setdefault((profile.image, profile.requirements), []).extend(tools)
    return wanted


def _show(progress: str) -> None:
    click.echo(f"  {printable(progress)}", err=True)
