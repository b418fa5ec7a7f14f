"""Every setting, with its default and its help. docs/configuration.md is generated from these classes."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from ra_ngcf.config.facets import column_facet, condition_facet
from ra_ngcf.errors import NotFound

MAX_K = 1000
MAX_REGION_LEVELS = 8
MAX_LISTS = 50
PREPARED_USERS = 100_000
LIST_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"


def _resolve(path: str, info: ValidationInfo) -> str:
    if not path or ("://" in path and not path.startswith("file://")):
        return path.rstrip("/")
    folder = (info.context or {}).get("folder", Path.cwd())
    return str((folder / Path(path.removeprefix("file://")).expanduser()).resolve())


AsText = BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)
Location = Annotated[str, Field(min_length=1), AsText, AfterValidator(_resolve)]
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Cutoff = Annotated[int, Field(ge=1, le=MAX_K)]


def section(list_name: str) -> str:
    """Where a list's settings are."""
    return f"lists.{list_name}" if list_name else "scoring"


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )


class Source(Section):
    """A table of the user's."""

    required: ClassVar[tuple[str, ...]]
    optional: ClassVar[tuple[str, ...]]

    path: Annotated[str, AsText, AfterValidator(_resolve)] = ""
    """A file, folder or glob, local or [on a store](cluster.md#stores)."""
    table: str | None = Field(default=None, min_length=1)
    """In place of `path`: a table or view of the running Spark session."""
    columns: dict[str, str | None] = {}
    """Our name → the file's, where it is not recognised. `null` ignores a column."""
    where: str | None = None
    """A Spark SQL condition on the file's columns; other rows are left out."""
    format: Literal["csv", "json", "parquet", "delta"] | None = None
    """Found from the content by default. `csv` is any delimited text; `json` is JSON Lines."""
    delimiter: str | None = Field(default=None, min_length=1)
    """Found from the header by default."""
    quote: str = Field(default='"', max_length=1)
    """The quote character of delimited text; `""` where quotes are plain text."""
    names: list[str] | None = None
    """The names of the leading columns, for a file with no header."""
    encoding: str | None = None
    """UTF-8, UTF-16 and Windows-1252 are found by default."""
    null_values: Annotated[list[str], OneOrMore] = []
    """Texts that mean "missing", beside the empty one."""

    @property
    def origin(self) -> str:
        """For messages."""
        return self.path or f"the table {self.table}"

    @model_validator(mode="after")
    def _known_columns(self) -> Self:
        if bool(self.path) == bool(self.table):
            raise ValueError("give path or table, not both" if self.path else "path is required")
        known = self.required + self.optional
        if unknown := [name for name in self.columns if name not in known]:
            raise ValueError(f"columns has '{unknown[0]}', which is none of {', '.join(known)}")
        if self.encoding:
            try:
                "a".encode(self.encoding)
            except LookupError:
                raise ValueError(f"'{self.encoding}' is not an encoding; try utf-8, utf-16 or cp1252") from None
        return self


class Interactions(Source):
    """Visits, orders or ratings. Coordinates here are the item's."""

    required = ("user_id", "item_id")
    optional = ("rating", "count", "event", "timestamp", "split", "latitude", "longitude")

    timestamp_format: str | None = None
    """A Spark datetime pattern such as `dd/MM/yyyy HH:mm`. Epoch numbers and ISO 8601 need none."""
    events: dict[str, float] = {}
    """A kind in the `event` column → its strength. Below 0 is a dislike. [Usual kinds](inputs.md#events) need none."""

    @model_validator(mode="after")
    def _pattern_is_sparks(self, info: ValidationInfo) -> Self:
        if (info.context or {}).get("recorded"):  # by a release that may have let it pass
            return self
        if self.timestamp_format == "FILL_IN":
            raise ValueError("timestamp_format is still FILL_IN; choose one of the patterns beside it")
        letters = set("".join((self.timestamp_format or "").split("'")[::2]))
        if letters & set("%Y") or ("d" if letters.isdisjoint("ML") else "D") in letters:
            raise ValueError("timestamp_format spells a date as dd.MM.yyyy HH:mm:ss does, and the case matters")
        return self


class Items(Source):
    """What and where the items are."""

    required = ("item_id",)
    optional = ("latitude", "longitude", "postal_code", "name", "locality")

    attributes: Annotated[list[str], OneOrMore, Field(max_length=20)] | None = None
    """Columns that say what an item is, the category first. Default: those named like `category` and `brand`."""


class Users(Source):
    """Where the users are."""

    required = ("user_id",)
    optional = ("latitude", "longitude", "postal_code")


class PostalCodes(Source):
    """Coordinates and place names of postal codes. US ZIP codes need no file."""

    required = ("postal_code", "latitude", "longitude")
    optional = ("name",)


class Pairs(Source):
    """Pairs of a user and an item."""

    required = ("user_id", "item_id")
    optional = ()


class Polygons(Section):
    """The areas of `zip` regions."""

    path: Location
    """GeoJSON, shapefile (unzipped) or GeoParquet: a file, folder or glob."""
    id: str = "ZCTA5CE20"
    """The attribute that holds each area's code."""


class Regions(Section):
    """How items and users are placed in regions."""

    kind: Literal["grid", "h3", "zip"] = "grid"
    """Square cells, H3's hexagons, or postal areas."""
    cell_meters: Annotated[list[Annotated[int, Field(ge=1, le=5_000_000)]], OneOrMore] = Field(
        default=[500, 2000, 8000], min_length=1, max_length=MAX_REGION_LEVELS
    )
    """For `grid`: one region level for each size."""
    resolutions: Annotated[list[Annotated[int, Field(ge=0, le=15)]], OneOrMore] = Field(
        default=[9, 7, 5], min_length=1, max_length=MAX_REGION_LEVELS
    )
    """For `h3`: one region level for each resolution."""
    polygons: Polygons | None = None
    """For `zip`: points are joined to these. Without them, `postal_code` is the region."""
    country: Annotated[str, Field(pattern="^[A-Za-z]{2}$"), AfterValidator(str.upper)] | None = None
    """Whose postal codes these are, such as `US` or `CH`. Only US codes are placed without `postal_codes`."""

    @model_validator(mode="after")
    def _polygons_are_used(self) -> Self:
        if self.polygons and self.kind != "zip":
            raise ValueError("polygons are only used with kind: zip")
        return self

    @property
    def sizes(self) -> list[int]:
        """Each level's metres or resolution, finest first."""
        return sorted(set(self.cell_meters)) if self.kind == "grid" else sorted(set(self.resolutions), reverse=True)

    @property
    def levels(self) -> int:
        return 1 if self.kind == "zip" else len(self.sizes)


class Filter(Section):
    """What is left out of a build."""

    min_user_items: int = Field(default=1, ge=1)
    """Drop users with fewer distinct items (20 in the RA-NGCF paper)."""
    min_item_users: int = Field(default=1, ge=1)
    """Drop items with fewer distinct users (20 in the paper). The two are repeated until both hold."""
    min_location_users: int = Field(default=1, ge=1)
    """Then drop the users of locations with fewer users (20 in the distant-neighbors paper)."""
    max_rejected_share: float = Field(default=0.05, ge=0, le=1)
    """A job fails when more of a source's rows than this, and more than one, are unreadable."""


class Split(Section):
    """How pairs are divided into train, validation and test."""

    kind: Literal["given", "time", "random"] | None = None
    """By the `split` column, by time (80/10/10), or 8:1:1 within each user. Default: the first that the data allows."""
    drop_train_share: float = Field(default=0, ge=0, lt=1)
    """For experiments: leave out this share of the train pairs, at random."""
    cold_user_share: float = Field(default=0, ge=0, lt=1)
    """For experiments: this share of the users keep only five of their train pairs."""


class Ratings(Section):
    """How ratings are read, where there are any."""

    liked_from: float | None = None
    """The lowest rating that counts as a positive. Default: anything above the middle of the scale."""


class GraphModel(Section):
    """The graph model."""

    kind: Literal["ra_ngcf", "ngcf", "lightgcn", "mf", "neumf"] = "ra_ngcf"
    """RA-NGCF or one of its baselines, which ignore regions."""
    dimensions: int = Field(default=64, ge=1, le=1024)
    """The size of a node's vector in each layer."""
    layers: int = Field(default=2, ge=1, le=8)
    """Rounds of propagation."""
    operator: Literal["symmetric", "printed"] = "symmetric"
    """The reading of equation 4. `printed` takes one region level."""
    fusion: Literal["add", "subtract", "multiply", "none"] = "add"
    """How an item's vector is fused with its regions' (equation 13). `none` is A-NGCF."""
    fusion_weight: float = Field(default=1.0, gt=0)
    """The weight of the regions' mean vector in `add` and `subtract`."""
    initialisation: Literal["propagation", "xavier"] = "propagation"
    """Start the layers as plain propagation, or at random as the paper does."""
    slope: float = Field(default=1.0, ge=0, le=1)
    """LeakyReLU's slope below zero."""
    dropout: float = Field(default=0, ge=0, lt=1)
    """Message dropout, which is 0.1 in the paper."""


class Train(Section):
    """How the graph model is trained."""

    loss: Literal["softmax", "bpr"] = "softmax"
    """Sampled softmax over cosines, or the paper's BPR (equation 15)."""
    steps_per_epoch: int = Field(default=4, ge=1, le=4096)
    """For `softmax`: each step takes this fraction of the users, with all their items."""
    negatives: int = Field(default=2048, ge=1, le=65536)
    """For `softmax`: items that a group of a step's users shares as negatives."""
    temperature: float | None = Field(default=None, ge=0.02)
    """For `softmax`: cosines are divided by this. Default: from 0.15 on small data to 0.09 from ten million pairs."""
    popularity: float = Field(default=0.5, ge=0)
    """For `softmax`: scores gain this × temperature × log(the item's users), which cosines lose."""
    batch_size: int = Field(default=2048, ge=1)
    """For `bpr`: pairs a step, on average, over all workers."""
    l2: float = Field(default=1e-5, ge=0)
    """For `bpr`: λ of equation 15, on the vectors in the batch."""
    learning_rate: float = Field(default=0.02, gt=0)
    """Adam's, for node vectors."""
    weight_learning_rate: float = Field(default=0.0003, gt=0)
    """Adam's, for the layers' weights."""
    max_epochs: int = Field(default=100, ge=1)
    """Validation usually stops training sooner."""
    validate_every: int = Field(default=3, ge=1)
    """Epochs between validations."""
    patience: int = Field(default=2, ge=1)
    """Stop after this many validations with no gain."""
    refit: bool = True
    """Train again on all rows for publishing. Experiments turn it off."""
    workers: int = Field(default=1, ge=1, le=1024)
    """Horovod workers that `ra-ngcf train` and `run` start."""
    launcher: Literal["local", "spark"] = "local"
    """Start the workers on this machine, or on Spark's executors."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU where there is one."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of activations; parameters are always float32. `auto` is bfloat16 where the hardware has it."""
    checkpoint_seconds: float = Field(default=60, ge=0)
    """The least time between checkpoints, which are taken at the end of an epoch."""


class Neighbors(Section):
    """Location clusters and their item-item models."""

    partitioning: Literal["distant", "local", "random"] = "distant"
    """Users go with like-minded locations, with the nearest locations, or at random in matched sizes."""
    clusters: int | None = Field(default=None, ge=1, le=1000)
    """Default: the largest gap in the locations' spectrum. 1 is the full model alone."""
    top: int = Field(default=200, ge=1, le=2000)
    """Neighbours kept for each item."""
    predictor: Literal["residual", "paper"] = "residual"
    """Predict ratings from residuals around biases, or as the paper does, within the user's partition."""


class Evaluation(Section):
    """How a model is measured."""

    k: Annotated[list[Cutoff], OneOrMore] = Field(default=[20], min_length=1, max_length=10)
    """List lengths to measure. The first leads the report and decides on publishing."""
    max_users: int = Field(default=50_000, ge=1)
    """On larger data, metrics come from a fixed sample of about this many users. To pass 100,000, train with it too."""

    @property
    def prepared_users(self) -> int:
        """Those whose like-minded users are found in `holdout`."""
        return max(self.max_users, PREPARED_USERS)


class Scoring(Section):
    """The main list, in `recommendations`."""

    k: Cutoff = 20
    """Items for each user."""
    eligible: str | None = None
    """A Spark SQL condition on the item file's columns. Other items still train, and are never recommended."""
    max_distance_km: float | None = Field(default=None, gt=0)
    """Only items known to be this near the user's home. Users with no known home have no limit."""
    exclude_seen: bool = True
    """Turn off for [return visits](lists.md#return-visits)."""
    only_seen: bool = False
    """Only items that the user has liked before: a "buy it again" list."""
    users: Users | None = None
    """Score only the users in this file."""
    exclude: Pairs | None = None
    """A file of `user_id, item_id` that are never listed. They are not taken for likes."""
    max_per: dict[str, Annotated[int, Field(ge=1)] | None] = {}
    """A column of the item file → the most items of one value. Without `name`: two unvisited ones of a name."""
    rest_days: int = Field(default=0, ge=0, le=366)
    """Leave out what this list gave the user in so many days before."""
    new_item_slots: int = Field(default=0, ge=0, le=MAX_K)
    """Places kept for items that are new and suit the user."""
    verb: str = Field(default="visited", min_length=1, max_length=40)
    """What users did, for reasons: "because you bought …"."""
    max_shrink: float = Field(default=0.2, ge=0, le=1)
    """Refuse to publish or score when a source has lost more than this share of its rows since the last run."""

    @model_validator(mode="after")
    def _slots_fit(self) -> Self:
        if self.new_item_slots > self.k:
            raise ValueError(f"new_item_slots is {self.new_item_slots}, and k only {self.k}")
        return self

    @property
    def facets(self) -> dict[str, str]:
        """What it asks of the item file → the key that asks."""
        columns = [column for column, most in self.max_per.items() if most and column != "name"]
        asked = {condition_facet(self.eligible): "eligible"} if self.eligible else {}
        return asked | dict.fromkeys(map(column_facet, columns), "max_per")


class Keep(Section):
    """What clean-up, which follows each scoring, leaves in the lake."""

    models: int = Field(default=5, ge=1)
    """The newest models, with their builds, beside the published one."""
    days: int = Field(default=30, ge=1)
    """The newest run dates of each list, or its `rest_days` if those are more."""
    grace_hours: float = Field(default=48, ge=1)
    """Nothing is deleted that was written, published or replaced within this time. Keep it above your longest job."""


class Spark(Section):
    """The Spark session. Under `spark-submit`, its own flags decide the master and the memory."""

    master: str | None = None
    """Default: embedded, on every core, on loopback only."""
    memory: str | None = Field(default=None, pattern=r"^\d+[mg]$")
    """The driver's heap, such as `4g`. Default: a quarter of the machine's memory, or of the container's."""
    executor_wait_seconds: float = Field(default=900, gt=0)
    """On a cluster, a job fails when it has had work to do and no executor to do it for this long."""
    shared_filesystem: bool = False
    """Says that every host of the cluster mounts the local paths in this file. Without it, a cluster needs a store."""
    conf: dict[str, str] = {}
    """Any other Spark settings."""


def _tracking_uri(uri: str, info: ValidationInfo) -> str:
    if uri.startswith("sqlite:///"):
        return "sqlite:///" + _resolve(uri.removeprefix("sqlite:///"), info)
    return uri if uri.startswith("databricks") else _resolve(uri, info)


class Tracking(Section):
    """Where evaluations are recorded, beside the lake."""

    mlflow: Annotated[str, Field(min_length=1), AfterValidator(_tracking_uri)] | None = None
    """An MLflow tracking URI, such as `sqlite:///mlflow.db`. It needs the extra `mlflow`."""
    experiment: str = "ra-ngcf"
    """The MLflow experiment that holds the runs."""


class Config(Section):
    """One YAML file. Relative paths are relative to it."""

    lake: Location
    """Where everything is written: a folder, or one [on a store](cluster.md#stores)."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Of the split, the training and the clusters."""
    interactions: Interactions
    items: Items | None = None
    users: Users | None = None
    postal_codes: PostalCodes | None = None
    regions: Regions = Regions()
    filter: Filter = Filter()
    split: Split = Split()
    ratings: Ratings = Ratings()
    model: GraphModel = GraphModel()
    train: Train = Train()
    neighbors: Neighbors = Neighbors()
    evaluation: Evaluation = Evaluation()
    scoring: Scoring = Scoring()
    lists: dict[str, Scoring] = Field(default={}, max_length=MAX_LISTS)
    """More lists from the same pass, by name, in `lists/<name>`. Each has `scoring`'s keys, with those as defaults."""
    keep: Keep = Keep()
    spark: Spark = Spark()
    tracking: Tracking = Tracking()

    @model_validator(mode="before")
    @classmethod
    def _lists_follow_scoring(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and isinstance(given.get("lists"), dict)):
            return given
        if unfit := [name for name in given["lists"] if not re.fullmatch(LIST_NAME, str(name))]:
            raise ValueError(f"lists: {unfit[0]!r} names a folder, so keep to letters, digits, _ and -")
        defaults = dict(scoring) if isinstance(scoring := given.get("scoring"), dict | Scoring) else {}
        lists = {
            name: defaults | (own or {}) if isinstance(own, dict | None) else own
            for name, own in given["lists"].items()
        }
        return given | {"lists": lists}

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if self.model.kind == "ra_ngcf" and self.model.operator == "printed" and self.regions.levels > 1:
            raise ValueError("model.operator: printed takes one region level; give regions.cell_meters one size")
        if self.model.kind == "neumf" and self.train.loss != "bpr":
            raise ValueError("model.kind: neumf needs train.loss: bpr")
        if self.facets and not self.items:
            raise ValueError(f"{next(iter(self.facets.values()))} is about the item file, so items.path is needed")
        return self

    @property
    def all_lists(self) -> dict[str, Scoring]:
        """The main one has no name."""
        return {"": self.scoring} | self.lists

    def list_named(self, name: str | None) -> Scoring:
        if (name or "") not in self.all_lists:
            known = f"It has: {', '.join(self.lists)}." if self.lists else "It has no `lists`."
            raise NotFound(f"The config has no list {name!r}. {known}")
        return self.all_lists[name or ""]

    @property
    def facets(self) -> dict[str, str]:
        """What the lists ask of the item file → the first setting that asks."""
        lists = reversed(self.all_lists.items())
        return {facet: f"{section(name)}.{key}" for name, own in lists for facet, key in own.facets.items()}

    @property
    def rule_sources(self) -> dict[str, Source]:
        """The lists' files of users and of excluded pairs, each under the first setting that names it."""
        found: dict[str, Source] = {}
        for name, own in self.all_lists.items():
            for key, source in (("users", own.users), ("exclude", own.exclude)):
                if source and source not in found.values():
                    found[f"{section(name)}.{key}"] = source
        return found

    def input_paths(self) -> list[str]:
        sources = [self.interactions, self.items, self.users, self.postal_codes, self.regions.polygons]
        return [source.path for source in sources if source and source.path]

    def recorded(self) -> dict[str, Any]:
        """What the catalog and the report hold: all but the two settings that may carry credentials."""
        return self.model_dump(mode="json", exclude={"spark": {"conf"}, "tracking": {"mlflow"}})
