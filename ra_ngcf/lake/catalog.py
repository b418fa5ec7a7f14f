"""The lake's log of what is complete. An attempt's folder counts only once an entry here names it."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from ra_ngcf.config import Config
from ra_ngcf.errors import UserError
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.schemas import FORMAT_VERSION, SCHEMAS

BUILD, VECTORS, ITEM_MODELS, EVALUATION = "build", "vectors", "item_models", "evaluation"
PUBLISHED, SCORING, RETIRED = "published", "scoring", "retired"
MADE_BY = {
    BUILD: "build-graph",
    VECTORS: "train",
    ITEM_MODELS: "build-item-models",
    EVALUATION: "evaluate",
}


@dataclass(frozen=True)
class Entry:
    created_at: datetime
    kind: str
    build_id: str
    model_id: str
    path: str  # within the lake, which can therefore be moved
    folder: Folder
    details: dict[str, Any]
    config: dict[str, Any]
    format_version: int

    @property
    def owner(self) -> str:
        """The build's or the model's folder, which is what clean-up keeps or deletes."""
        return "/".join(self.path.split("/")[:2])


class Catalog:
    """The entries as they stood when it was opened, oldest first, with those added through it."""

    def __init__(self, config: Config) -> None:
        self.config, self.lake = config, Folder(config.lake)
        rows = self.lake.read("catalog").sort_by("created_at").to_pylist() if self.lake.has_table("catalog") else []
        if (version := max((row["format_version"] for row in rows), default=0)) > FORMAT_VERSION:
            raise UserError(
                f"{self.lake} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade ra-ngcf."
            )
        self.entries = [self._entry(row) for row in rows]

    def add(self, kind: str, folder: Folder, build_id: str = "", model_id: str = "", **details: Any) -> Entry:
        row = {
            "created_at": datetime.now(UTC),
            "kind": kind,
            "build_id": build_id or None,
            "model_id": model_id or None,
            "folder": folder.location.removeprefix(f"{self.lake}/"),
            "details": json.dumps(details),
            "config": json.dumps(self.config.recorded()),
            "format_version": FORMAT_VERSION,
        }
        self.lake.append("catalog", pa.Table.from_pylist([row], SCHEMAS["catalog"]))
        self.entries.append(self._entry(row))
        return self.entries[-1]

    def all(self, kind: str, build_id: str | None = None, model_id: str | None = None) -> list[Entry]:
        """Those that clean-up has not retired."""
        retired = {entry.path for entry in self.entries if entry.kind == RETIRED}
        return [
            entry
            for entry in self.entries
            if entry.kind == kind
            and entry.owner not in retired
            and build_id in (None, entry.build_id)
            and model_id in (None, entry.model_id)
        ]

    def latest(self, kind: str, build_id: str | None = None, model_id: str | None = None) -> Entry:
        if found := self.all(kind, build_id, model_id):
            return found[-1]
        named = f" for {model_id or build_id}" if model_id or build_id else ""
        what = kind.replace("_", " ")
        raise UserError(f"{self.lake} has no {what}{named}. `ra-ngcf {MADE_BY[kind]}` makes one; `status` lists them.")

    def publish(self, model_id: str) -> None:
        """Make an evaluated model the one that `score` uses."""
        entry = self.latest(EVALUATION, model_id=model_id)
        self.add(PUBLISHED, entry.folder, entry.build_id, model_id)

    def published(self) -> Entry | None:
        """Its folder is the evaluation's that was published last."""
        return next((entry for entry in reversed(self.entries) if entry.kind == PUBLISHED), None)

    def serving(self) -> Entry:
        """The evaluation that is published."""
        if published := self.published():
            return self.at(published.path)
        raise UserError(f"{self.lake} has no published model. `ra-ngcf evaluate`, the fourth stage, publishes one.")

    def at(self, path: str) -> Entry:
        """The entry that completed a folder, retired or not: a job that began before then may still name it."""
        return next(entry for entry in self.entries if entry.path == path)

    def build_of(self, entry: Entry) -> Entry:
        return self.at(f"builds/{entry.build_id}")

    def parents(self, evaluation: Entry) -> tuple[Entry | None, Entry]:
        """Its vectors, if it has any, and its item models."""
        paths = evaluation.details["parents"]
        return self.at(paths[VECTORS]) if VECTORS in paths else None, self.at(paths[ITEM_MODELS])

    def _entry(self, row: dict[str, Any]) -> Entry:
        ids, path = (row["build_id"] or "", row["model_id"] or ""), row["folder"]
        details, config = json.loads(row["details"]), json.loads(row["config"])
        return Entry(
            row["created_at"], row["kind"], *ids, path, self.lake / path, details, config, row["format_version"]
        )
