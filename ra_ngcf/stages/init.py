"""`init`: look at the user's files, and write a commented config to start from."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

from ra_ngcf.config.settings import Interactions, Items, Source, Users
from ra_ngcf.core import console
from ra_ngcf.errors import UserError, printable
from ra_ngcf.ingest import columns, events, propose

ROLES: dict[str, type[Source]] = {"interactions": Interactions, "items": Items, "users": Users}
FILL_IN = "FILL_IN"
REST = """\
# Everything below is optional, and shown with its default. docs/configuration.md lists every setting.
# regions:
#   kind: grid                    # or zip
#   cell_meters: [500, 2000, 8000]
#   country: null                 # whose postal codes the files have, such as US
# scoring:
#   k: 20
#   eligible: null                # a condition on the item file, such as "is_open = 1"
#   max_distance_km: null
"""


@dataclass(frozen=True)
class Proposal:
    """A file in one role."""

    source: Source
    sample: propose.Sample
    columns: dict[str, list[str]]  # ours → those that could be it; none for one that is to be ignored

    @classmethod
    def of(cls, role: str, path: str) -> Proposal:
        source = ROLES[role](path=path)
        sample = propose.sample(source)
        return cls(source, sample, propose.proposals(source, sample))

    @property
    def fits(self) -> bool:
        return self.columns.keys() >= set(self.source.required) and len(self.columns) > 1  # an id alone may be anything

    def values(self, ours: str) -> list[str]:
        return self.sample[self.columns[ours][0]] if self.columns.get(ours) else []


def init(paths: list[str], output: Path) -> None:
    if output.exists():
        raise UserError(f"{output} exists already. Name another file with --output.")
    proposals = _by_role(paths)
    body = "\n".join(_section(role, proposals[role], output) for role in ROLES if role in proposals)
    output.write_text(
        f"lake: lake                        # where everything is written\n\n{body}\n{REST}", encoding="utf-8"
    )
    for role, proposal in proposals.items():
        console.facts(
            f"{role}: {proposal.source.path}", {ours: names[0] for ours, names in proposal.columns.items() if names}
        )
    if "timestamp" not in proposals["interactions"].columns:
        console.out.print("\nNo column of times was found. If there is one, name it as timestamp: lists gain by it.")
    first = f"Replace each {FILL_IN} in it, then run" if FILL_IN in body else "Next"
    console.out.print(f"\nWrote {output}. {first}: ra-ngcf run --config {output}")


def _by_role(paths: list[str]) -> dict[str, Proposal]:
    """Each file takes the first role that it fits. Those that fit none take the roles that are left."""
    proposals: dict[str, Proposal] = {}
    unrecognised = []
    for path in _joined(paths):
        role, proposal = next(((r, read) for r in ROLES if (read := Proposal.of(r, path)).fits), (None, None))
        if role in proposals:
            raise UserError(f"Two files look like {role}. Put them in one folder, and name the folder.")
        if role and proposal:
            proposals[role] = proposal
        else:
            unrecognised.append(path)
    for role, path in zip([role for role in ROLES if role not in proposals], unrecognised, strict=False):
        proposals[role] = Proposal.of(role, path)
    if "interactions" not in proposals:
        raise UserError("None of the files has both a user and an item column. Add the file of visits or ratings.")
    if "items" not in proposals:  # a shop's export names the product on every row
        log = Proposal.of("items", proposals["interactions"].source.path)
        own = [ours for ours in log.columns if log.fits and propose.describes(log.values(ours), log.values("item_id"))]
        if {"name", "postal_code"} & set(own):
            proposals["items"] = replace(
                log, columns={ours: names * (ours in own) for ours, names in log.columns.items()}
            )
    return proposals


def _joined(paths: list[str]) -> list[str]:
    """A shell has spelt out a glob: several files that are all of a folder's, with one header, stand for it."""
    folder = Path(paths[0]).parent
    if len(paths) > 1 and "://" not in paths[0] and set(map(Path, paths)) == set(folder.glob("[!._]*")):
        first, last = (propose.sample(Interactions(path=path)).keys() for path in (paths[0], paths[-1]))
        return [str(folder)] if first == last else paths
    return paths


def _section(role: str, proposal: Proposal, output: Path) -> str:
    source = proposal.source
    path = source.path if "://" in source.path else os.path.relpath(source.path, output.absolute().parent)
    lines = [f"{role}:", f"  path: {_text(path)}", f"  # It has: {_text(list(proposal.sample)[:30])}", "  columns:"]
    for ours in source.required + source.optional:
        if found := proposal.columns.get(ours):
            lines.append(f"    {ours}: {_text(found[0])}" + (f"  # or {_text(found[1:])}" if found[1:] else ""))
        elif ours in proposal.columns:
            lines.append(f"    {ours}: null  # its column changes from buyer to buyer, so it is not the item's")
        elif ours in source.required:
            lines.append(
                f"    {ours}: {FILL_IN}  # with no header, replace `columns` with names: [each, column, in, order]"
            )
    if absent := [ours for ours in source.optional if ours not in proposal.columns]:
        lines.append(f"    # Not found, and used if you name them here: {', '.join(absent)}")
    if attributes := columns.attributes(list(proposal.sample), source, path):
        lines.append(f"  attributes: {_text(attributes)}  # what an item is, the category first")
    if patterns := propose.timestamp_format(proposal.values("timestamp")):
        choice = f"{FILL_IN}  # {' or '.join(map(_text, patterns))}" if patterns[1:] else _text(patterns[0])
        lines.append(f"  timestamp_format: {choice}")
    if kinds := propose.event_kinds(proposal.values("event"), events.KINDS_SHOWN):
        lines.append("  events:  # each kind's strength: 1 is a visit, 0 leaves it out, and below 0 is a dislike")
        lines += [f"    {_text(kind)}: {events.strength_of(kind, {}):g}" for kind in kinds]
    return "\n".join(lines) + "\n"


def _text(value: object) -> str:
    """Users' text goes in as JSON, which YAML reads as text and which stays on one line."""
    return printable(json.dumps(value, ensure_ascii=False))
