"""The published model in memory, with the users, the items and the rules of its last scoring."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.dataset import field
from scipy import sparse

from ra_ngcf import bundles, snapshots
from ra_ngcf.config.settings import Config, Pairs, Scoring
from ra_ngcf.core import earth
from ra_ngcf.core.sparse import from_lists
from ra_ngcf.data import dates, ids
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.lake import builds
from ra_ngcf.lake.catalog import Catalog
from ra_ngcf.lake.schemas import SCHEMAS, list_table
from ra_ngcf.ranker.lists import Request
from ra_ngcf.ranker.similar import similar_items
from ra_ngcf.snapshots import Snapshot
from ra_ngcf.stages import migrate

Point = tuple[float, float]
Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class _Users:
    """One range of keys. After the users come any who only have rules, and last a stranger."""

    histories: Histories
    rows: dict[str, int]
    known: int  # of the rows
    barred: dict[str, sparse.csr_array | None]  # by list


class LiveModel:
    """Users are read a range at a time, when the first of them is asked for. Any number of threads may share it."""

    def __init__(self, config: Config, pairs_at_once: int) -> None:
        self.config, catalog = config, Catalog(config)
        model = migrate.current_model(catalog, catalog.serving())
        self.model_id, self._lake, self._snapshot = model.model_id, catalog.lake, Snapshot.latest(catalog, model)
        bundle = bundles.load(model.folder, self._snapshot.today)
        self.bundle = replace(bundle, catalog=_with_every_facet(bundle.catalog, config))
        run = snapshots.last_scoring(catalog, model.model_id, config) if self._snapshot.rules else None
        self._unscored_rules = _excluded(config, list(run.config.rule_sources.values()) if run else [])
        self._items = {item_id: index for index, item_id in enumerate(bundle.catalog.ids.to_pylist())}
        self._ranges = 1 + self._snapshot.pairs // pairs_at_once
        self._users: dict[int, _Users] = {}
        self._lock = threading.Lock()

    def load(self) -> None:
        """Reads every user, and compiles or loads the kernels, so that no request waits."""
        for number in range(self._ranges):
            self._range(number)
        anywhere = tuple(np.nan_to_num(self.bundle.catalog.coordinates[self.bundle.catalog.located.argmax()]))
        for name, settings in self.config.all_lists.items():
            for near in (None, anywhere):
                self.rank(None, [0], near, [], name, settings)

    def item(self, item_id: str | int) -> int:
        """Its index, or −1."""
        return max(self._items.get(spelling, -1) for spelling in ids.spellings(item_id))

    def rank(
        self,
        user_id: str | int | None,
        visited: Sequence[int],
        near: Point | None,
        exclude: Sequence[int],
        name: str,
        settings: Scoring,
    ) -> tuple[Rows, bool]:
        """The list's rows, and whether the user is known."""
        users, row = self._find(user_id)
        catalog, histories, barred = self.bundle.catalog, users.histories.take(slice(row, row + 1)), users.barred[name]
        barred = None if barred is None else barred[row : row + 1]
        if exclude:
            asked = from_lists(
                np.unique(np.array([exclude], np.int32))[None], np.ones((1, len(set(exclude)))), len(catalog)
            )
            barred = asked if barred is None else barred + asked
        histories = _with_visits(histories, visited) if visited else histories
        located = [item for item in visited if catalog.located[item]]
        if home := near or (
            located and np.isnan(histories.coordinates[0, 0]) and tuple(catalog.coordinates[located[-1]])
        ):
            histories = _with_columns(histories, latitude=home[0], longitude=home[1], location_id=None)
        batch = self.bundle.batch(histories)
        found = self.bundle.recommend(batch, Request(settings, barred, is_near=bool(near) and catalog.has_places))
        return self._described(found.drop_columns("user_id").to_pylist(), batch.homes[0]), row < users.known

    def similar(self, item: int, settings: Scoring) -> Rows:
        chosen, reasons = similar_items(self.bundle, item, settings)
        rows = [
            {"rank": place + 1, "item_index": int(other), "score": float(score), "source": "similar", "reason": reason}
            for place, (other, score, reason) in enumerate(
                zip(chosen.items[0], chosen.scores[0], reasons, strict=False)
            )
        ]
        catalog = self.bundle.catalog
        return self._described(
            [row | {"item_id": catalog.ids[row["item_index"]].as_py()} for row in rows], catalog.positions[item]
        )

    def _described(self, rows: Rows, origin: np.ndarray) -> Rows:
        catalog, items = self.bundle.catalog, np.array([row.pop("item_index") for row in rows], np.int32)
        names, distances = catalog.names.take(items).to_pylist(), earth.distance_km(catalog.positions[items], origin)
        return [
            row | {"name": name, "distance_km": None if km != km else km}
            for row, name, km in zip(rows, names, distances.round(3).tolist(), strict=True)
        ]

    def _find(self, user_id: str | int | None) -> tuple[_Users, int]:
        for spelling in [] if user_id is None else ids.spellings(user_id):
            users = self._range(int(builds.range_of(np.array(ids.user_key(spelling)), self._ranges)))
            if spelling in users.rows:
                return users, users.rows[spelling]
        users = self._range(None)
        return users, len(users.histories) - 1

    def _range(self, number: int | None) -> _Users:
        """None is that of nobody but the stranger."""
        key = -1 if number is None else number
        if key not in self._users:
            with self._lock:
                if key not in self._users:
                    self._users[key] = self._read(
                        field("user_key") < 0 if number is None else builds.key_range(number, self._ranges)
                    )
        return self._users[key]

    def _read(self, keys: Any) -> _Users:
        histories, lists = self._snapshot.histories(self.bundle, keys), self.config.all_lists
        known, columns = histories.table["user_id"].combine_chunks(), ["user_id", "rule", "item_id"]
        of_files = self._snapshot.rule_rows(
            keys & field("rule").isin([snapshots.rule_of(own.exclude) for own in lists.values() if own.exclude] or [""])
        )
        rules = [of_files.select(columns), self._unscored_rules.filter(keys).select(columns)]
        for name, settings in lists.items():
            if settings.rest_days and len(known) and self._lake.has_table(list_table(name)):
                lately = field("run_date").isin(snapshots.resting(settings, self._snapshot.day)) & field(
                    "user_id"
                ).isin(known)
                given = self._lake.read(list_table(name), ["user_id", "item_id"], lately)
                rules.append(
                    given.append_column("rule", pa.repeat(snapshots.rest_rule(name), len(given))).select(columns)
                )
        every_rule = pa.concat_tables(rules)
        others = [*every_rule.filter(~field("user_id").isin(known))["user_id"].unique().to_pylist(), ""]
        histories = histories.joined_by(pa.table({"user_id": others, "user_key": [0] * len(others)}))
        user_ids, items = histories.table["user_id"], self.bundle.catalog.ids
        barred = {name: snapshots.barred(every_rule, name, own, user_ids, items) for name, own in lists.items()}
        return _Users(histories, {user: row for row, user in enumerate(user_ids.to_pylist()[:-1])}, len(known), barred)


def _with_visits(user: Histories, items: Sequence[int]) -> Histories:
    visits = {item: {"item_index": item, "count": 1, "day": user.now} for item in items}
    visits |= {visit["item_index"]: visit for visit in user.table["visits"][0].as_py()}
    return _with_columns(user, visits=[visits[item] for item in sorted(visits)])


def _with_columns(user: Histories, **values: Any) -> Histories:
    table = user.table
    for name, value in values.items():
        table = table.set_column(table.column_names.index(name), name, pa.array([value], table[name].type))
    return replace(user, table=table)


def _with_every_facet(catalog: ItemCatalog, config: Config) -> ItemCatalog:
    """What no scoring has asked of the item file, Spark must."""
    if config.facets.keys() <= catalog.facets.keys() or not config.items:
        return catalog
    from ra_ngcf.geography.places import one_each
    from ra_ngcf.ingest.clean import facet_columns
    from ra_ngcf.ingest.inputs import read_sources

    with read_sources(config, {"items": config.items}, dates.today()) as (_, inputs):
        items = one_each(inputs.rows["items"].used, "item_id").toArrow()
    answers = (items[column] for column in facet_columns(config.facets))
    return catalog.with_facets(items["item_id"], dict(zip(config.facets, answers, strict=True)))


def _excluded(config: Config, scored: list[Any]) -> pa.Table:
    """Rows of `user_rules` for the files of excluded pairs that the last scoring did not read. Spark reads those."""
    sources = {name: own for name, own in config.rule_sources.items() if isinstance(own, Pairs) and own not in scored}
    found = [SCHEMAS["user_rules"].empty_table()]
    if sources:
        from ra_ngcf.ingest.inputs import read_sources
        from ra_ngcf.spark.user_ranges import user_key

        with read_sources(config, dict(sources), dates.today()) as (_, inputs):
            for name, source in sources.items():
                rows = inputs.rows[name].used.select("user_id", user_key(), "item_id").toArrow()
                rows = rows.append_column("rule", pa.repeat(snapshots.rule_of(source), len(rows)))
                found.append(rows.select(found[0].column_names).cast(found[0].schema))
    return pa.concat_tables(found)
