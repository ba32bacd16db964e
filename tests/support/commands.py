"""The `secondkey` command, run in this process, on the suite's database."""

from click.testing import CliRunner

from secondkey.cli import main


def secondkey(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)
