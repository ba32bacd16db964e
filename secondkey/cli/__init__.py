"""The `secondkey` command. Each subcommand's module is imported only when it is used."""

import os
import sys
from importlib import import_module

import click
from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError

from secondkey_common.errors import Refusal

# Each command, and the module under secondkey.cli that defines it under the same name.
COMMANDS = {
    "agent": "agents",
    "apply": "catalog",
    "audit": "audit",
    "backup": "backup",
    "connect": "connect",
    "connection": "connections",
    "demo": "demo",
    "doctor": "doctor",
    "eval": "evaluation",
    "freeze": "freeze",
    "init": "catalog",
    "keys": "keys",
    "policy": "policy",
    "restore": "backup",
    "sandbox": "sandbox",
    "tools": "tools",
    "secret": "secrets",
    "serve": "serve",
    "tenant": "tenants",
    "user": "users",
    "worker": "serve",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"secondkey.cli.{COMMANDS[cmd_name]}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (Refusal, ImproperlyConfigured) as error:
            raise click.ClickException(str(error)) from error
        except DatabaseError as error:
            raise click.ClickException(f"The database could not be used: {error}") from error
        except BrokenPipeError:
            sys.exit(1)
        except OSError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="secondkey")
def main() -> None:
    """A gateway between AI agents and their tools."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "secondkey.settings"
