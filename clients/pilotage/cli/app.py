"""Gathers the commands into one. A command's module is imported only when it is run, or listed."""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from pilotage.protocol.text import nearest, quoted

# As --help lists them. Each is a function or a `Typer`, in a module of this package.
_SECTIONS = {
    "Run work": {
        "run": "run.run",
        "submit": "submit.submit",
        "pmc": "pmc.pmc",
    },
    "Follow and change workloads": {
        "status": "workloads.status",
        "wait": "workloads.wait",
        "logs": "logs.logs",
        "fetch": "fetch.fetch",
        "explain": "workloads.explain",
        "report": "report.report",
        "dashboard": "dashboard.dashboard",
        "cancel": "workloads.cancel",
        "retry": "workloads.retry",
        "close": "workloads.close",
        "delete": "workloads.delete",
    },
    "Prepare work": {
        "plan": "plan.plan",
        "simulate": "simulate.simulate",
        "convert": "convert.convert",
        "eval": "matchmaking.evaluate",
    },
    "Set up a cluster": {
        "serve": "serve.serve",
        "agent": "agent.agent",
        "inventory": "inventory.app",
        "token": "tokens.app",
    },
    "Pilots": {
        "site": "site.site",
        "sites": "pilots.sites_app",
        "pilot": "pilots.pilot_app",
        "pilots": "pilots.pilots",
    },
    "Nodes": {
        "nodes": "nodes.nodes",
        "holds": "nodes.holds",
        "history": "nodes.history",
        "drain": "verbs.drain",
        "undrain": "verbs.undrain",
        "exclude": "verbs.exclude",
        "include": "verbs.include",
        "online": "verbs.online",
        "offline": "verbs.offline",
        "properties": "verbs.properties",
    },
    "Schedulers": {
        "scheduler": "scheduler.scheduler",
        "ranks": "matchmaking.ranks",
        "acquire": "acquire.acquire",
    },
}
_COMMANDS = {name: place for section in _SECTIONS.values() for name, place in section.items()}
_PARSES_ITS_OWN = {"allow_extra_args": True, "ignore_unknown_options": True}


class _Commands(TyperGroup):
    """Typer keeps the types of a context, a command and a formatter private, hence `Any`."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _COMMANDS:
            return None
        module, attribute = _COMMANDS[cmd_name].split(".")
        command = getattr(import_module(f"pilotage.cli.{module}"), attribute)
        holder = typer.Typer(rich_markup_mode=None)
        if isinstance(command, typer.Typer):
            holder.add_typer(command, name=cmd_name)
        elif cmd_name == "pmc":
            holder.command(cmd_name, context_settings=_PARSES_ITS_OWN, add_help_option=False)(command)
        else:
            holder.command(cmd_name)(command)
        return typer.main.get_group(holder).commands[cmd_name]

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Typer would suggest only commands that are loaded."""
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            ctx.fail(f"No such command {quoted(args[0])}{nearest(args[0], list(_COMMANDS))}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _COMMANDS))
        room = formatter.width - width - 4
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [
                        (name.ljust(width), self.get_command(ctx, name).get_short_help_str(room))
                        for name in names
                    ]
                )


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    rich_markup_mode=None,  # help drawn by Rich takes twice as long to show
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"pilotage {version('pilotage')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A durable resource manager for clusters. To begin: pilotage run FILE

    Other commands find the service through PILOTAGE_URL, PILOTAGE_TOKEN and PILOTAGE_CA, else through the
    access.json that `pilotage serve` wrote in PILOTAGE_HOME.
    """
