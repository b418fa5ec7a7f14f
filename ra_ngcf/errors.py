"""Failures that users see as one message rather than a stack trace."""

import contextlib
import difflib
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator

# Failures of the engines and of the machine: their cause helps a user, and our stack does not.
ENGINES = ("pyspark", "py4j", "deltalake", "_internal", "pyarrow")
JVM_DIED = "Spark's JVM has died. If the machine ran out of memory, lower spark.memory."


class UserError(Exception):
    """A mistake that the user can mend. The message says what was wrong, where, and what to do."""


class NotFound(UserError):
    """What was asked for is not there."""


def require(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if not importlib.util.find_spec(name)]:
        raise UserError(f"This needs {missing[0]}: pip install 'ra-ngcf[{extra}]'")


def printable(value: object) -> str:
    """Control characters in an id or a name would drive the terminal."""
    text = "" if value is None else str(value)
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def nearest(name: str, known: Iterable[str]) -> str:
    """The known name that a misspelt one most resembles."""
    return difflib.get_close_matches(name, list(known), n=1, cutoff=0)[0]


def explain(error: BaseException) -> str | None:
    """The message for a failure, or None for a bug of ours."""
    if isinstance(error, UserError):
        return str(error)
    if not (isinstance(error, OSError) or type(error).__module__.startswith(ENGINES)):
        return None
    raised_in = traceback.extract_tb(error.__traceback__)[-1:]
    if isinstance(error, ConnectionError) and any("py4j" in frame.filename for frame in raised_in):
        return JVM_DIED
    try:
        text = str(error).strip()
    except Exception:  # Spark's errors ask the JVM for their text
        return JVM_DIED
    if type(error).__name__ in ("Py4JError", "Py4JNetworkError") and "Trace:" not in text:  # no answer came
        return JVM_DIED
    if on_executor := re.search(r"errors\.UserError: (.*)", text):
        return on_executor[1]
    if cancelled := re.search(r"\[SPARK_JOB_CANCELLED\] Job \d+ cancelled (The cluster .*?\.) SQLSTATE", text):
        return cancelled[1]
    if scheme := re.search(r"No FileSystem for scheme \W*(\w+)|Class org\.apache\.hadoop\.fs\.(azure)", text):
        return f"Spark reads Delta inputs and polygons itself, and needs Hadoop's {scheme[1] or scheme[2]} connector."
    causes = re.findall(r"^(?:Caused by: |: )?([\w.]+(?:Error|Exception): .*)", text, re.MULTILINE)
    cause = causes[-1] if causes else text.partition("\n")[0]
    return f"{cause[:600]} (RA_NGCF_TRACEBACK=1 shows more.)"


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """Turns a failure into its message and exit status 1."""
    try:
        yield
    except (KeyboardInterrupt, Exception) as error:
        if _follows_interrupt(error):
            print("Interrupted. What was published and stored is whole.", file=sys.stderr, flush=True)
            sys.stdout.flush()
            os._exit(130)  # without waiting for the threads that are in Spark calls; the JVM ends with us
        if os.environ.get("RA_NGCF_TRACEBACK") or not (message := explain(error)):
            raise
        print("Error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
        raise SystemExit(1) from None


def _follows_interrupt(error: BaseException | None) -> bool:
    """Ctrl-C breaks the connection to the JVM, so the tidying up after it may fail too."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _follows_interrupt(error.__context__))
