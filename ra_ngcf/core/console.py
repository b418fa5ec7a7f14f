"""What users read: progress bars on a terminal, plain lines in a log, and tables. Their own text is never markup."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from ra_ngcf.errors import printable

_console = partial(Console, markup=False, highlight=False, emoji=False, force_jupyter=False)
out, err = _console(soft_wrap=True), _console(soft_wrap=True, stderr=True)

Advance = Callable[[str], None]


@contextlib.contextmanager
def step(title: str, total: int | None = None, quiet: bool = False) -> Iterator[Advance]:
    """Shows work under way. Yields a function that counts one of `total` as done, with a note."""
    start = time.monotonic()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with (
        Progress(*columns, console=err, transient=True)
        if err.is_terminal and not quiet
        else contextlib.nullcontext() as bar
    ):
        task = bar.add_task(title, total=total) if bar else None

        def advance(note: str) -> None:
            if bar and task is not None:
                bar.update(task, advance=1, description=f"{title}: {note}")
            elif not quiet:
                err.print(f"{title}: {note}")

        yield advance
    if not quiet:
        err.print(f"{title}: done in {time.monotonic() - start:.1f} s")


def facts(title: str, lines: dict[str, object]) -> None:
    out.print(f"\n{printable(title)}", style="bold")
    width = max(map(len, lines), default=0)
    for name, value in lines.items():
        out.print(f"  {name:<{width}}  {printable(value)}")


def table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    drawn = Table(box=None, padding=(0, 0, 0, 2))
    for name in header:
        drawn.add_column(printable(name), overflow="fold")
    for row in rows:
        drawn.add_row(*(f"{value:.4f}" if isinstance(value, float) else printable(value) for value in row))
    out.print(f"\n{printable(title)}", style="bold")
    (out if out.is_terminal else _console(width=10_000)).print(drawn)
