"""`nsss poses`: camera poses from bare photos or a video."""

import click


@click.command("poses")
def command() -> None:
    """Find camera poses for photos or a video."""
