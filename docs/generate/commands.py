"""The reference of the command line, from its own help."""

import inspect

import click

from docs.generate.markdown import page_of, table
from secondkey.cli import main

LEAD = """
Run each as the user that runs the server, with the same [environment](settings.md).
`--help` prints the same text.
"""


def page():
    return page_of("Commands", LEAD, *_sections(click.Context(main, info_name="secondkey")))


def _sections(parent):
    for name in parent.command.list_commands(parent):
        command = parent.command.get_command(parent, name)
        context = click.Context(command, parent, name)
        is_group = isinstance(command, click.Group)
        yield f"{'###' if parent.parent else '##'} {context.command_path}"
        if not is_group:
            yield f"```text\n{context.command_path} {' '.join(command.collect_usage_pieces(context))}\n```"
        yield _as_text(inspect.cleandoc(command.help).replace("\b\n", ""))
        options = [each.get_help_record(context) for each in command.params if isinstance(each, click.Option)]
        if rows := [(f"`{_cell(names)}`", _cell(_as_text(said))) for names, said in filter(None, options)]:
            yield table(("Option", "Meaning"), rows)
        if is_group:
            yield from _sections(context)


def _as_text(text):
    return text.replace("<", "&lt;").replace("[", "(").replace("]", ")").replace("  (", " (")


def _cell(text):
    return text.replace("|", ", ")
