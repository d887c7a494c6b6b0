"""`wat token`."""

from typing import Annotated, Literal

import typer

from wat_services.cli import options as flag
from wat_services.cli.output import print_json, print_result, print_table
from wat_services.cli.remote import as_json, connect

app = typer.Typer(help="Manage who may use a server.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose token it is.")]


@app.command()
def create(
    name: Name,
    role: Literal["ask", "publish", "admin"] = "ask",
    stream: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this stream. May be repeated.")] = None,
    json: flag.Json = False,
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    secret = connect(server, data_dir, config).create_token(name, role, stream or None)
    print_result(json, secret, name=name, secret=secret)


@app.command("list")
def list_tokens(
    json: flag.Json = False, server: flag.Server = None, data_dir: flag.DataDir = None, config: flag.Config = None
) -> None:
    """List the tokens' names, roles and streams."""
    tokens = [as_json(token) for token in connect(server, data_dir, config).list_tokens()]
    if json:
        print_json({"tokens": tokens})
    else:
        rows = ([token["name"], token["role"], ", ".join(token["streams"]) or "(all)"] for token in tokens)
        print_table([["name", "role", "streams"], *rows])


@app.command()
def revoke(name: Name, server: flag.Server = None, data_dir: flag.DataDir = None, config: flag.Config = None) -> None:
    """Refuse all later calls with a token."""
    connect(server, data_dir, config).revoke_token(name)
