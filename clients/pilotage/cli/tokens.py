"""`pilotage token`: who may do what."""

from typing import Annotated

import typer

from pilotage.cli.common import AsJson, connect
from pilotage.cli.output import local_time, print_json, print_reply, print_table
from pilotage.protocol.tokens import Role

Name = Annotated[str, typer.Argument(metavar="NAME", help="The name that holds and the history show.")]

app = typer.Typer(help="Create, list and revoke tokens.", no_args_is_help=True)


@app.command()
def create(
    name: Name, role: Annotated[Role, typer.Option(help="What it may do.")], as_json: AsJson = False
) -> None:
    """Make a token and print it. It is never shown again."""
    with connect() as client:
        token = client.create_token(name, role)
    print_reply(token, token["token"], as_json)


@app.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """Show the name and role of each token."""
    with connect() as client:
        tokens = client.tokens()
    if as_json:
        print_json({"tokens": tokens})
        return
    rows = [[token["name"], token["role"], local_time(token["created"])] for token in tokens]
    print_table(["NAME", "ROLE", "CREATED"], rows, empty="No tokens.")


@app.command()
def revoke(name: Name, as_json: AsJson = False) -> None:
    """End a token."""
    with connect() as client:
        token = client.revoke_token(name)
    print_reply(token, f"Revoked the {token['role']} token {token['name']}", as_json)
