"""`labelsieve retract` and `labelsieve classes`: changing many labels at once."""

import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labelsieve.ops.wording import counted
from labelsieve.service.commands.options import Config
from labelsieve.service.commands.setup import named, opened
from labelsieve.streams.errors import UserError

if TYPE_CHECKING:
    from labelsieve.service.jobs.changes import Preview
    from labelsieve.streams.orders import Rename, Retire

_MOST_LISTED = 10
_Time = Annotated[
    str | None, typer.Option(metavar="TIME", help="2027-01-31, or 2027-01-31T09:30. UTC unless it has an offset.")
]

app = typer.Typer()
classes = typer.Typer(help="Rename, merge or retire classes.", no_args_is_help=True)
app.add_typer(classes, name="classes")


@app.command()
def retract(
    labeller: Annotated[str, typer.Option(metavar="NAME", help="An empty name stands for answers without one.")],
    since: _Time = None,
    until: _Time = None,
    undo: Annotated[bool, typer.Option("--undo", help="Let retracted answers count again.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do it without asking.")] = False,
    config: Config = None,
) -> None:
    """Take back a labeller's answers of a period, after showing what that would do."""
    from labelsieve.service.jobs import changes
    from labelsieve.streams.orders import Retract

    order = Retract(named(labeller), _moment(since, "--since"), _moment(until, "--until"), undo)
    if order.since and order.until and order.since > order.until:
        raise UserError("--since is later than --until")
    with opened(config, quiet=True) as both:
        found = changes.preview(*both, order)
        if order.labeller not in found.labellers:
            known = ", ".join(repr(name or "") for name in found.labellers[: 2 * _MOST_LISTED]) or "none"
            raise UserError(f"{labeller!r} has given no answer. The labellers are: {known}.")
        if not found.labels:
            typer.echo(f"{labeller!r} has no {'retracted ' * undo}answers of that period. Nothing was changed.")
            return
        typer.echo("\n".join(_described(found, labeller, undo)))
        # What they answer from now on has not been shown.
        order.until = found.last or order.until
        if not (yes or _confirmed()):
            raise UserError("Nothing was changed. With --yes it is done without asking.")
        changes.carry_out(*both, order)
    typer.echo("They count again." if undo else "Retracted. The same command with --undo lets them count again.")


@classes.command()
def rename(
    old: Annotated[str, typer.Argument(metavar="OLD")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
    config: Config = None,
) -> None:
    """Give a class another name, in all its labels and in later answers. If NEW exists, the two merge for good."""
    from labelsieve.streams.orders import Rename

    _change(Rename(old, new), old, f"{old!r} is now {new!r}.", config)


@classes.command()
def retire(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    undo: Annotated[bool, typer.Option("--undo", help="Let the class and its labels count again.")] = False,
    config: Config = None,
) -> None:
    """Stop predicting a class, and ask about its events again as the budget allows. That is how a class is split."""
    from labelsieve.streams.orders import Retire

    done = "counts again" if undo else "is retired. Its events are asked about again, before any new one"
    _change(Retire(name, undo), None if undo else name, f"{name!r} {done}.", config)


def _change(order: Rename | Retire, gone: str | None, done: str, config: Path | None) -> None:
    from labelsieve.service.class_changes import ClassChanges
    from labelsieve.service.jobs.changes import carry_out
    from labelsieve.streams.decoding.class_labels import spelling
    from labelsieve.streams.orders import Rename

    with opened(config, quiet=True) as (settings, transport):
        carry_out(settings, transport, order)
    typer.echo(done)
    given = ClassChanges(settings.labels)
    kept = spelling(order.new) if isinstance(order, Rename) else None
    if gone is not None and given.key(gone) in (given.key(name) for name in given.named if name != kept):
        typer.echo(f"The [labels] table still names {gone!r}. Edit it too, for the labelling tools.")


def _moment(text: str | None, option: str) -> datetime | None:
    """A day that is given as the end of a period is part of it."""
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise UserError(f"write {option} as 2027-01-31, 2027-01-31T09:30 or 2027-01-31T09:30+01:00") from None
    if option == "--until" and len(text) <= len("2027-01-31"):
        moment += timedelta(days=1, microseconds=-1)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _described(found: Preview, labeller: str, undo: bool) -> Iterator[str]:
    period = f", from {found.first:%Y-%m-%d %H:%M:%S} to {found.last:%Y-%m-%d %H:%M:%S} UTC" if found.first else ""
    answers = counted(found.labels.total(), "answer")
    yield f"This would {'restore' if undo else 'retract'} {answers} by {labeller!r}{period}."
    yield from (f"  {count:>7,}  {name!r}" for name, count in found.labels.most_common(_MOST_LISTED) if name)
    yield f"{counted(found.alone, 'event')} would {'have a label again' if undo else 'be left without a label'}."
    yield f"{counted(found.contested, 'has', 'have')} another answer that disagrees, so the label may change."
    quizzes = counted(found.quizzes, "is a quiz", "are quizzes")
    yield f"{quizzes}, so the error figures change{'' if undo else '. Quizzes are asked again'}."


def _confirmed() -> bool:
    typer.echo("Go ahead? [y/N] ", nl=False)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
