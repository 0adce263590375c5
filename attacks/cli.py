"""`youla guard` and `youla attack`."""

import typer

app = typer.Typer()
