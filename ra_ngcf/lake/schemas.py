"""The columns of every table in the lake. docs/tables.md says what they mean."""

import pyarrow as pa

FORMAT_VERSION = 3

HOLDOUT, FULL = VIEWS = ("holdout", "full")
TRAIN, VALIDATION, TEST = SPLITS = ("train", "validation", "test")

TEXT, INT, LONG, FLOAT, DOUBLE = pa.string(), pa.int32(), pa.int64(), pa.float32(), pa.float64()
TIME = pa.timestamp("us", "UTC")
POINT = {"latitude": DOUBLE, "longitude": DOUBLE}
VISIT = pa.struct({"item_index": INT, "count": FLOAT, "rating": FLOAT, "day": FLOAT, "events": INT})
EVENT = pa.struct({"timestamp": TIME, "count": FLOAT, "strength": FLOAT, "rating": FLOAT})
LOCATION_ITEM = {
    "location_id": TEXT,
    "item_id": TEXT,
    "item_index": INT,
    "rating_count": LONG,
    "bayesian_average": DOUBLE,
}

_COLUMNS: dict[str, dict[str, pa.DataType]] = {
    # Shared by every run
    "catalog": {
        "created_at": TIME,
        "kind": TEXT,
        "build_id": TEXT,
        "model_id": TEXT,
        "folder": TEXT,
        "details": TEXT,
        "config": TEXT,
        "format_version": INT,
    },
    "metrics": {
        "model_id": TEXT,
        "scorer": TEXT,
        "split": TEXT,
        "metric": TEXT,
        "value": DOUBLE,
        "low": DOUBLE,
        "high": DOUBLE,
    },
    "recommendations": {
        "run_date": pa.date32(),
        "model_id": TEXT,
        "user_id": TEXT,
        "rank": INT,
        "item_id": TEXT,
        "score": DOUBLE,
        "source": TEXT,
        "reason": TEXT,
    },
    # A build
    "items": {
        "item_id": TEXT,
        "item_index": INT,
        "name": TEXT,
        **POINT,
        "postal_code": TEXT,
        "attributes": TEXT,  # a JSON array: delta-rs cannot hand a list of texts to pandas
        "listed": pa.bool_(),
        "eligible": pa.bool_(),
    },
    "item_region_edges": {"item_id": TEXT, "item_index": INT, "level": INT, "region_id": TEXT},
    "item_facets": {"item_index": INT, "facet": TEXT, "value": TEXT},
    "regions": {"region_id": TEXT, "level": INT, "name": TEXT, "geometry": pa.binary()},
    "user_item_edges": {
        "user_id": TEXT,
        "item_id": TEXT,
        "split": TEXT,
        "count": DOUBLE,
        "rating": DOUBLE,
        "timestamp": TIME,
        "holdout_count": DOUBLE,
        "holdout_rating": DOUBLE,
        "user_key": LONG,
        "item_index": INT,
    },
    "histories": {
        "view": TEXT,
        "user_id": TEXT,
        "user_key": LONG,
        "location_id": TEXT,
        **POINT,
        "place_name": TEXT,
        "size": INT,
        "visits": pa.list_(VISIT),
        "events": pa.list_(EVENT),
        "listed": pa.bool_(),
    },
    "location_item_ratings": LOCATION_ITEM,
    "holdout_location_item_ratings": LOCATION_ITEM,
    "rejected_rows": {"source": TEXT, "reason": TEXT, "raw": TEXT},
    # A scoring, beside its `histories`
    "user_rules": {"user_id": TEXT, "user_key": LONG, "rule": TEXT, "item_id": TEXT},
    # A model
    "user_vectors": {
        "view": TEXT,
        "user_id": TEXT,
        "user_key": LONG,
        "vector": pa.list_(FLOAT),
        "trained_on": pa.list_(INT),
    },
    "peer_items": {
        "view": TEXT,
        "user_id": TEXT,
        "user_key": LONG,
        "peer_items": pa.list_(INT),
        "peer_votes": pa.list_(FLOAT),
        "peer_largest_votes": pa.list_(FLOAT),
    },
    "location_clusters": {"view": TEXT, "location_id": TEXT, "name": TEXT, **POINT, "users": LONG, "cluster": INT},
    "similar_locations": {
        "view": TEXT,
        "location_id": TEXT,
        "rank": INT,
        "similar_location_id": TEXT,
        "similarity": DOUBLE,
        "distance_km": DOUBLE,
    },
    "similar_items": {
        "view": TEXT,
        "measure": TEXT,
        "partition": INT,
        "item_id": TEXT,
        "rank": INT,
        "similar_item_id": TEXT,
        "similarity": FLOAT,
        "item_index": INT,
        "similar_item_index": INT,
    },
    "rating_predictions": {
        "user_id": TEXT,
        "item_id": TEXT,
        "split": TEXT,
        "rating": DOUBLE,
        "prediction": DOUBLE,
        "covered": pa.bool_(),
    },
}
SCHEMAS = {name: pa.schema(columns) for name, columns in _COLUMNS.items()}
PARTITIONS = {"recommendations": ["run_date"], "metrics": ["model_id"]}


def schema_of(table: str) -> pa.Schema:
    return SCHEMAS[_kind(table)]


def partitions_of(table: str) -> list[str]:
    return PARTITIONS.get(_kind(table), [])


def list_table(name: str | None) -> str:
    """Of a named list, or of the main one."""
    return f"lists/{name}" if name else "recommendations"


def _kind(table: str) -> str:
    return "recommendations" if table.startswith("lists/") else table


def location_item_table(view: str) -> str:
    return "location_item_ratings" if view == FULL else "holdout_location_item_ratings"
