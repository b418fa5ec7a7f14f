"""What `build-graph` and `score` say of the rows that they read."""

from collections.abc import Mapping

from ra_ngcf.config.settings import Config
from ra_ngcf.core import console
from ra_ngcf.ingest import events
from ra_ngcf.lake.catalog import Entry
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import Build, ItemModels, ScoringRun, Tally
from ra_ngcf.lake.schemas import FULL, list_table

NO_PLACES = "none. To use places, give the items a latitude and longitude or a postal_code, under items.columns"
NO_TIMES = "none found, so every row counts whatever the date. To use times, set interactions.columns.timestamp"
FILES_SHOWN = 3


def build(entry: Entry[Build], config: Config) -> None:
    found = entry.facts
    rows, log = found.rows, found.sources["interactions"]
    parts = {"used": rows.used, "repeats merged": rows.merged, "filtered": rows.filtered}
    parts |= {"of guests": rows.guests} if rows.guests else {}
    parts |= {"rejected": rows.rejected}
    lines = {"interactions": f"{rows.read:,} read = " + " + ".join(f"{n:,} {name}" for name, n in parts.items())}
    lines["times"] = f"{log.first_day} to {log.last_day}, as of {found.as_of}" if log.last_day else NO_TIMES
    if found.copied_rows:
        lines["duplicates"] = f"{found.copied_rows:,} rows repeat another exactly, and are counted once"
    if log.events:
        strengths = {kind: events.strength_of(kind, config.interactions.events) for kind in log.events}
        kinds = [f"{n:,} {kind} {_meaning(strengths[kind])}" for kind, n in log.events.items()]
        lines["events"] = "; ".join(kinds) + ". interactions.events changes these"
    lines |= sources(found.sources)
    if found.unlisted_rows:
        lines["unlisted items"] = f"{found.unlisted_rows:,} visits are to items that the item file lacks"
    lines |= {
        "split": f"{found.split}: " + ", ".join(f"{count:,} {split}" for split, count in found.pairs.items()),
        "users": f"{found.all_users:,}, {found.located_users / found.all_users:.1%} with a location",
        "items": f"{found.items:,}, {found.items_in_region / found.items:.1%} with a region",
        "regions": f"{found.regions:,}" if found.regions else NO_PLACES,
    }
    if found.mean_rating[FULL] is not None:
        lines["positives"] = f"ratings of {found.liked_from[FULL]:.4g} and up, and visits with no rating"
    if found.dislikes or found.mean_rating[FULL] is not None:
        lines["dislikes"] = f"{found.dislikes / rows.used:.1%} of the pairs are disliked or returned"
    console.facts(f"Built {entry.build_id}", {**lines, **found.notes, "written to": entry.folder})


def item_models(entry: Entry[ItemModels]) -> None:
    users = sorted(entry.facts.cluster_users, reverse=True)
    described = f"{len(users)}, the largest with {users[0] / sum(users):.0%} of the located users" if users else "none"
    lines = {"location clusters": described, "written to": entry.folder}
    console.facts(f"Fitted item-item models for {entry.model_id}", lines)


def scoring(entry: Entry[ScoringRun], lake: Folder, notes: dict[str, str], deleted: list[str]) -> None:
    facts = entry.facts
    lines = {
        "lists": f"{facts.users:,} users, {facts.rows:,} rows",
        "rows by source": ", ".join(f"{count:,} from {name}" for name, count in facts.rows_by_source.items()),
        **{list_table(name): f"{rows:,} rows" for name, rows in facts.named_rows.items()},
        **sources(facts.sources),
        **notes,
        "written to": lake / list_table(None),
    }
    cleaned = {"cleaned up": ", ".join(deleted)} if deleted else {}
    console.facts(f"Scored {facts.run_date} with {entry.model_id}", lines | cleaned)


def sources(tallies: Mapping[str, Tally]) -> dict[str, str]:
    """The other files' rows, and what was rejected or skipped of each source."""
    lines = {}
    for name, tally in tallies.items():
        if name != "interactions":
            rejected = sum(tally.rejected.values())
            lines[f"{name} file"] = f"{tally.read:,} read, {tally.filtered:,} filtered, {rejected:,} rejected"
        if tally.rejected:
            lines[f"rejected {name}"] = "; ".join(f"{n:,} × {reason}" for reason, n in tally.rejected.items())
        if skipped := [f"{file} ({reason})" for file, reason in tally.skipped_files.items()]:
            more = f"; and {len(skipped) - FILES_SHOWN:,} more" if skipped[FILES_SHOWN:] else ""
            lines[f"skipped {name}"] = "; ".join(skipped[:FILES_SHOWN]) + more
    return lines


def _meaning(strength: float) -> str:
    return f"at strength {strength:g}" if strength > 0 else "as dislikes" if strength else "left out"
