"""`pilotage site`: the process that starts a site's pilots."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from pilotage.cli.output import BAD_USAGE, fail
from pilotage.protocol.problems import Invalid


def site(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What requests for pilots call it.")],
    launcher: Annotated[
        Literal["local", "ssh", "slurm", "pbs", "lsf", "flux"], typer.Option(help="How it starts agents.")
    ],
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="In TOML, YAML or JSON.")] = None,
) -> None:
    """Start and watch pilots from this machine, until stopped. Its pilots outlive it."""

    from pydantic import TypeAdapter, ValidationError

    from pilotage.cli.daemon import run_until_stopped
    from pilotage.formats import BadFile
    from pilotage.protocol.access import default_home
    from pilotage.protocol.pilot_requests import SiteName
    from pilotage.protocol.text import quoted
    from pilotage.site.config import SiteConfig, read_config
    from pilotage.site.launchers import make_launcher
    from pilotage.site.main import Site

    try:
        TypeAdapter(SiteName).validate_python(name)
    except ValidationError:
        rule = "a letter, then up to 63 letters, digits, dots, hyphens and underscores"
        fail(f"a site's name is {rule}, not {quoted(name)}", BAD_USAGE)
    try:
        settings = read_config(config) if config else SiteConfig.model_validate({})
        made = make_launcher(launcher, settings, default_home().absolute() / "sites" / name)
        made.jobs.mkdir(parents=True, exist_ok=True)
    except (BadFile, Invalid) as error:
        fail(str(error), BAD_USAGE)
    except OSError as error:
        fail(f"cannot make the folder {error.filename}: {error.strerror}", BAD_USAGE)
    run_until_stopped(lambda client: Site(client, name, made).run())
