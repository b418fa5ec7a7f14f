"""`init`: look at the user's files, and write a commented config to start from."""

import json
import os
from pathlib import Path

from pyarrow import parquet

from ra_ngcf import console
from ra_ngcf.config import Interactions, Items, Source, Users
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import columns, delimited, files
from ra_ngcf.lake.folder import Folder

ROLES: dict[str, type[Source]] = {"interactions": Interactions, "items": Items, "users": Users}
REST = """\
# Everything below is optional, and shown with its default. docs/configuration.md lists every setting.
# regions:
#   kind: grid                    # or zip
#   cell_meters: [500, 2000, 8000]
# scoring:
#   k: 20
#   eligible: null                # a condition on the item file, such as "is_open = 1"
#   max_distance_km: null
"""


def init(paths: list[str], output: Path) -> None:
    if output.exists():
        raise UserError(f"{output} exists already. Name another file with --output.")
    sections: dict[str, str] = {}
    unrecognised = []
    for path in paths:
        role, source, names = _recognise(path)
        written = source.path if "://" in path else os.path.relpath(source.path, output.absolute().parent)
        if role in sections:
            raise UserError(f"Two files look like {role}. Put them in one folder, and name the folder.")
        if role:
            sections[role] = _section(role, written, source, names)
        else:
            unrecognised.append((written, source, names))
    todo = []
    for role in [role for role in ROLES if role not in sections][: len(unrecognised)]:
        written, source, names = unrecognised.pop(0)
        sections[role] = _section(role, written, ROLES[role](path=source.path), names)
        todo.append(written)
    if "interactions" not in sections:
        raise UserError("None of the files has both a user and an item column. Add the file of visits or ratings.")
    body = "\n".join(sections[role] for role in ROLES if role in sections)
    output.write_text(
        f"lake: lake                        # where everything is written\n\n{body}\n{REST}", encoding="utf-8"
    )
    first = f"Fill in the columns of {', '.join(todo)}, then run" if todo else "Next"
    console.out.print(f"Wrote {output}. {first}: ra-ngcf run --config {output}")


def _recognise(path: str) -> tuple[str | None, Source, list[str]]:
    """The first role whose required columns the file has, and the file's columns."""
    for role, kind in ROLES.items():
        source = kind(path=path)
        names = _names(source)
        has = {ours for ours in source.required + source.optional if columns.candidates(ours, names, source)}
        if has >= set(source.required) and len(has) > 1:  # an id alone is as likely a visit's
            return role, source, names
    return None, source, names


def _names(source: Source) -> list[str]:
    found = files.find(source.path)
    kind = files.format_of(source.path, found)
    if kind == "delta":
        return [column.name for column in Folder(source.path).delta("").schema().fields]
    if kind == "parquet":
        with found[0].open(seekable=True) as stream:
            return parquet.read_schema(stream).names
    if kind == "json":
        text = found[0].head(delimited.MAX_ROW_CHARACTERS).decode("utf-8-sig", errors="ignore").lstrip("[ \t\r\n")
        try:
            return list(json.JSONDecoder().raw_decode(text)[0])
        except json.JSONDecodeError as error:
            raise UserError(f"{found[0].location} does not start with a JSON object: {error}") from None
    return list(delimited.sniff(found[0], source).names)


def _section(role: str, path: str, source: Source, names: list[str]) -> str:
    """Users' text goes in as JSON strings, which YAML reads as text and which stay on one line."""
    lines = [f"{role}:", f"  path: {_text(path)}", f"  # It has: {_text(names[:30])}", "  columns:"]
    for ours in source.required + source.optional:
        if found := columns.candidates(ours, names, source):
            lines.append(f"    {ours}: {_text(found[0])}" + (f"  # or {_text(found[1:])}" if found[1:] else ""))
        elif ours in source.required:
            lines.append(
                f"    {ours}: FILL_IN  # with no header, replace `columns` with names: [each, column, in, order]"
            )
    if absent := [ours for ours in source.optional if not columns.candidates(ours, names, source)]:
        lines.append(f"    # Not found, and used if you name them here: {', '.join(absent)}")
    return "\n".join(lines) + "\n"


def _text(value: object) -> str:
    return (
        json.dumps(value, ensure_ascii=False)
        .replace("\u2028", "\\u2028")
        .replace("\u2029", "\\u2029")
        .replace("\x85", "\\x85")
    )
