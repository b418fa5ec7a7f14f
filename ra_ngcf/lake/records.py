"""What the catalog records of each stage's work."""

from datetime import date

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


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
