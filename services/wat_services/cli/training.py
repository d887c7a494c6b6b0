"""`wat train` and `wat data`."""

import typer

app = typer.Typer()
