"""`pilotage eval` and `pilotage ranks`: trying expressions, and setting the service's own."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pilotage.cli.common import AsJson, connect
from pilotage.cli.output import BAD_USAGE, fail, print_json, say, warn
from pilotage.protocol.text import printable, quoted

if TYPE_CHECKING:
    from pilotage.classad import Expression, Value

PreJobRank = Annotated[
    str | None, typer.Option(metavar="EXPR", help="Sorts matches before a unit's own rank.")
]
PostJobRank = Annotated[
    str | None, typer.Option(metavar="EXPR", help="Breaks the ties that a unit's own rank leaves.")
]

_SHOWN_AROUND = 40  # characters each side of a syntax error


def evaluate(
    expressions: Annotated[list[str], typer.Argument(metavar="EXPR...", help="Put -- before the first.")],
    my: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The ad MY, in `Name = expression` lines.")
    ] = None,
    target: Annotated[Path | None, typer.Option(metavar="FILE", help="The ad TARGET, likewise.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the literals as a JSON list.")] = False,
) -> None:
    """Evaluate ClassAd expressions, and print one literal a line. It needs no service."""
    from pilotage.classad import literal

    ads = _read_ad(my), _read_ad(target)
    parsed = [_parsed(text, f"expression {number}") for number, text in enumerate(expressions, 1)]
    literals = [literal(expression.evaluate(*ads)) for expression in parsed]
    if as_json:
        print_json(literals)
        return
    for text in literals:
        print("".join(map(_harmless, text)))


def ranks(
    pre_job_rank: PreJobRank = None, post_job_rank: PostJobRank = None, as_json: AsJson = False
) -> None:
    """Show the service-wide pre-job and post-job ranks, or set them. They are stored."""
    given = checked_ranks(pre_job_rank, post_job_rank)
    with connect() as client:
        found = client.set_ranks(**given) if given else client.ranks()
    if as_json:
        print_json(found)
        return
    say(f"pre-job rank:  {found['pre_job_rank']}")
    say(f"post-job rank: {found['post_job_rank']}")


def checked_ranks(pre_job_rank: str | None, post_job_rank: str | None) -> dict[str, str]:
    """Those that were given."""
    texts = {
        "pre_job_rank": checked("--pre-job-rank", pre_job_rank),
        "post_job_rank": checked("--post-job-rank", post_job_rank),
    }
    return {name: text for name, text in texts.items() if text}


def checked(option: str, text: str | None) -> str | None:
    return None if text is None else _parsed(text, option).text


def node_attributes(settings: list[str] | None) -> dict[str, str]:
    """Of the option --attribute. The last of one name counts."""
    if not settings:
        return {}
    from pilotage.scheduler.ads import check_node_attributes

    pairs = (_assignment(setting, "--attribute") for setting in settings)
    attributes = dict({name.lower(): (name, expression.text.strip()) for name, expression in pairs}.values())
    try:
        check_node_attributes(attributes)
    except ValueError as error:
        fail(f"--attribute: {error}", BAD_USAGE)
    return attributes


def _assignment(text: str, where: str) -> "tuple[str, Expression]":
    name, equals, _ = text.partition("=")
    if not (equals and name.isascii() and name.strip().isidentifier()):
        fail(f"{where}: {quoted(text)} must look like NAME=EXPR", BAD_USAGE)
    return name.strip(), _parsed(text, where, len(name) + 1)


def _parsed(text: str, where: str, start: int = 0) -> "Expression":
    """Of the text from `start`."""
    from pilotage.classad import BadExpression, compiled

    try:
        return compiled(text[start:])
    except BadExpression as error:
        position = start + error.position
        warn(f"{where}: {error.cause} at column {position + 1}")
        before = printable(text[max(0, position - _SHOWN_AROUND) : position])
        warn(f"  {before}{text[position : position + _SHOWN_AROUND]}")
        fail(f"  {' ' * len(before)}^", BAD_USAGE)


def _read_ad(path: Path | None) -> "dict[str, Value]":
    from pilotage.formats import BadFile
    from pilotage.formats.source import text_of

    try:
        lines = [] if path is None else text_of(path, may_be_empty=True).split("\n")
    except BadFile as error:
        fail(str(error), BAD_USAGE)
    pairs = (
        _assignment(line.rstrip(), f"{path}:{number}")
        for number, line in enumerate(lines, 1)
        if line.strip() and not line.lstrip().startswith("#")
    )
    return {name.lower(): expression for name, expression in pairs}


def _harmless(character: str) -> str:
    """What a terminal would act on is written in octal, so that the line is still a literal."""
    return f"\\{ord(character):03o}" if "\x80" <= character <= "\x9f" else character
