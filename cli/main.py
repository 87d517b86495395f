"""The entry point: finds the subcommand, and turns a user's mistake into one message."""

import errno
import importlib
from pathlib import Path
from typing import Any

import click

from nsss import __version__
from nsss.errors import NsssError
from nsss.runs.signals import raised_signals, signal_of

from .console import saved_files, set_up_console, tell

COMMANDS = ["fit", "view", "render", "eval", "inspect", "export", "poses", "sample", "check"]
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f".{cmd_name}", __package__).command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with saved_files() as saved, raised_signals():
                return super().invoke(ctx)
        except KeyboardInterrupt as stop:
            tell(str(stop) or f"Stopped. {_what_was_saved(saved)}")
            raise SystemExit(128 + signal_of(stop)) from None
        except NsssError as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException("Memory ran out. Use a smaller model or --max-size.") from error
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            cure = "Make room there." if error.errno in NO_ROOM else "Check the path and its permissions."
            raise click.ClickException(f"{place}{error.strerror or error}. {cure}") from error


def _what_was_saved(saved: list[Path]) -> str:
    if not (standing := [path for path in saved if path.exists()]):
        return "Nothing was written."
    others = f", after {len(standing) - 1:,} more" if standing[1:] else ""
    return f"Only {standing[-1]} was saved{others}."


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="nsss")
def main() -> None:
    """Turn photos into a 3D scene of signed Student's t components."""
    set_up_console()
