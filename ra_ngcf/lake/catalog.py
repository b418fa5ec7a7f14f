"""The lake's log of what is complete. An attempt's folder counts only once an entry here names it."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, cast

import pyarrow as pa

from ra_ngcf.config.settings import Config
from ra_ngcf.errors import UserError
from ra_ngcf.lake import formats, records
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import Build, Evaluation, Facts, ItemModels, Publication, Retirement, Training
from ra_ngcf.lake.schemas import FORMAT_VERSION, SCHEMAS


@dataclass(frozen=True)
class Entry[Kind: Facts]:
    """A row of the catalog. Its JSON is parsed when it is first asked for, as a lake has thousands of rows."""

    created_at: datetime
    kind: str
    build_id: str
    model_id: str
    path: str  # within the lake, which can therefore be moved
    folder: Folder
    format_version: int
    details_json: str
    config_json: str

    @cached_property
    def facts(self) -> Kind:
        details = json.loads(self.details_json)
        details = formats.upgraded(self.kind, details, self.format_version, self.created_at, self.folder)
        return cast(Kind, records.KINDS[self.kind].model_validate(details))

    @cached_property
    def config(self) -> Config:
        """Of the command that made it."""
        return Config.model_validate_json(self.config_json, context={"recorded": True})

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

    def add[Wanted: Facts](
        self, facts: Wanted, folder: Folder, build_id: str = "", model_id: str = "", config: Config | None = None
    ) -> Entry[Wanted]:
        """`config` is what the folder was made under, where that is not the catalog's own."""
        row = {
            "created_at": datetime.now(UTC),
            "kind": facts.kind,
            "build_id": build_id or None,
            "model_id": model_id or None,
            "folder": folder.location.removeprefix(f"{self.lake}/"),
            "details": facts.model_dump_json(),
            "config": json.dumps((config or self.config).recorded()),
            "format_version": FORMAT_VERSION,
        }
        self.lake.append("catalog", pa.Table.from_pylist([row], SCHEMAS["catalog"]))
        self.entries.append(self._entry(row))
        return self.entries[-1]

    def history[Wanted: Facts](self, kind: type[Wanted]) -> list[Entry[Wanted]]:
        """Retired or not."""
        return [entry for entry in self.entries if entry.kind == kind.kind]

    def all[Wanted: Facts](
        self, kind: type[Wanted], build_id: str | None = None, model_id: str | None = None
    ) -> list[Entry[Wanted]]:
        """Those that clean-up has not retired."""
        retired = {entry.path for entry in self.history(Retirement)}
        return [
            entry
            for entry in self.history(kind)
            if entry.owner not in retired and build_id in (None, entry.build_id) and model_id in (None, entry.model_id)
        ]

    def latest[Wanted: Facts](
        self, kind: type[Wanted], build_id: str | None = None, model_id: str | None = None
    ) -> Entry[Wanted]:
        if found := self.all(kind, build_id, model_id):
            return found[-1]
        named = f" for {model_id or build_id}" if model_id or build_id else ""
        what = kind.kind.replace("_", " ")
        raise UserError(f"{self.lake} has no {what}{named}. `ra-ngcf {kind.made_by}` makes one; `status` lists them.")

    def publish(self, model_id: str) -> None:
        """Make an evaluated model the one that `score` uses."""
        entry = self.latest(Evaluation, model_id=model_id)
        self.add(Publication(), entry.folder, entry.build_id, model_id)

    def published(self) -> Entry[Evaluation] | None:
        publications = self.history(Publication)
        return self.at(Evaluation, publications[-1].path) if publications else None

    def serving(self) -> Entry[Evaluation]:
        """The published model, which there must be."""
        if published := self.published():
            return published
        raise UserError(f"{self.lake} has no published model. `ra-ngcf evaluate`, the fourth stage, publishes one.")

    def at[Wanted: Facts](self, kind: type[Wanted], path: str) -> Entry[Wanted]:
        """The entry that completed a folder, retired or not: a job that began before then may still name it."""
        return next(entry for entry in self.history(kind) if entry.path == path)

    def build_of(self, entry: Entry[Facts]) -> Entry[Build]:
        return self.at(Build, f"builds/{entry.build_id}")

    def parents(self, evaluation: Entry[Evaluation]) -> tuple[Entry[Training] | None, Entry[ItemModels]]:
        """Its vectors, if it has any, and its item models."""
        paths = evaluation.facts.parents
        training = self.at(Training, paths[Training.kind]) if Training.kind in paths else None
        return training, self.at(ItemModels, paths[ItemModels.kind])

    def _entry(self, row: dict[str, Any]) -> Entry[Any]:
        return Entry(
            created_at=row["created_at"],
            kind=row["kind"],
            build_id=row["build_id"] or "",
            model_id=row["model_id"] or "",
            path=row["folder"],
            folder=self.lake / row["folder"],
            format_version=row["format_version"],
            details_json=row["details"],
            config_json=row["config"],
        )
