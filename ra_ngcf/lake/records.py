"""What the catalog records of each stage's work. A field with a default is one that an earlier format lacks."""

from datetime import date
from enum import StrEnum
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Facts(Record):
    """The `details` of one `kind` of catalog entry."""

    kind: ClassVar[str]
    made_by: ClassVar[str] = ""  # the command


class Tally(Record):
    """What became of a source's rows, before repeats were merged."""

    read: int
    filtered: int
    guests: int = 0
    rejected: dict[str, int]  # by reason
    present: dict[str, int]  # for each of our columns, the used rows that have a value in it
    first_day: date | None = None
    last_day: date | None = None
    events: dict[str, int] = {}  # rows of the commonest kinds
    skipped_files: dict[str, str] = {}  # → why

    @property
    def used(self) -> int:
        return self.read - self.filtered - self.guests - sum(self.rejected.values())


class RowCounts(Record):
    """Of the interactions. `read` is the sum of the others, and `used` the number of pairs."""

    read: int
    used: int
    merged: int
    filtered: int
    guests: int = 0
    rejected: int


class Reading(Facts):
    """Of a stage that read the users' files."""

    sources: dict[str, Tally]

    @property
    def last_day(self) -> date | None:
        """Where the visits end."""
        return self.sources["interactions"].last_day


class Build(Reading):
    kind, made_by = "build", "build-graph"

    as_of: date
    rows: RowCounts
    copied_rows: int = 0
    unlisted_rows: int = 0
    dislikes: int = 0  # pairs
    split: str
    cuts: list[int] = []  # of a `time` split: where validation and test start, in microseconds
    pairs: dict[str, int]  # by split
    users: dict[str, int]  # with a visit, by view
    all_users: int
    located_users: int
    items: int
    items_in_region: int
    regions: int
    mean_rating: dict[str, float | None]  # by view
    liked_from: dict[str, float | None]  # by view
    checksum: list[Any]  # of the edges
    regions_checksum: int
    notes: dict[str, str] = {}


class Fit(Record):
    """Of the graph model, on one view."""

    curve: list[dict[str, float]]  # a point for each epoch
    best_epoch: int
    device: str


class Training(Facts):
    kind, made_by = "vectors", "train"

    fits: dict[str, Fit]  # by view
    workers: int


class ItemModels(Facts):
    kind, made_by = "item_models", "build-item-models"

    cluster_users: list[int]
    versions: dict[str, int] = {}  # of each model, by name


class Outcome(StrEnum):
    PASSED = "passed"
    UNMEASURED = "unmeasured"  # published, as nothing speaks against it
    REFUSED = "refused"
    PAST = "for past dates"  # sound, but the model in service knows later days
    WITHHELD = "withheld"  # sound, and `--no-publish` was given


class Evaluation(Facts):
    kind, made_by = "evaluation", "evaluate"

    parents: dict[str, str]  # the folders of its vectors and its item models, by kind
    outcome: Outcome
    migrated_from: str | None = None  # the folder of the evaluation that it stands in for


class Publication(Facts):
    kind = "published"


class ScoringRun(Reading):
    kind, made_by = "scoring", "score"

    run_date: date
    users: int
    rows: int
    rows_by_source: dict[str, int] = {}
    named_rows: dict[str, int] = {}  # of each named list that it committed
    snapshot: str | None = None  # the folder of the items, the users and the rules as it saw them
    pairs: int = 0  # about how many visits those users have

    @property
    def as_of(self) -> date:
        return self.run_date


class Retirement(Facts):
    kind = "retired"


KINDS: dict[str, type[Facts]] = {
    facts.kind: facts for facts in (Build, Training, ItemModels, Evaluation, Publication, ScoringRun, Retirement)
}
