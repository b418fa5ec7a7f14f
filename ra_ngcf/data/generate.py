"""Generated visits to generated shops in real cities, for the demo and, at any size, the benchmarks.

Shops cluster in neighbourhoods. People mostly go out near home or work, to the kinds of shop that they like, and
more often to the better ones. Neighbourhoods of one type share a taste, whatever the city.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from ra_ngcf.core.arrays import Array

CITIES = {
    "Chicago": (41.88, -87.72),
    "Phoenix": (33.45, -112.07),
    "Charlotte": (35.23, -80.84),
    "Madison": (43.07, -89.40),
    "Edinburgh": (55.93, -3.19),
}
KINDS = ("Café", "Bakery", "Bar", "Noodle House", "Taqueria", "Bookshop", "Gym", "Cinema", "Pizzeria", "Market")
GROUPS = ("Drink", "Food", "Drink", "Food", "Food", "Shop", "Leisure", "Leisure", "Food", "Shop")
NAMES = (
    "Amber",
    "Birch",
    "Copper",
    "Delta",
    "Ember",
    "Fern",
    "Granite",
    "Harbor",
    "Indigo",
    "Juniper",
    "Kite",
    "Lantern",
)
SHOPS_A_NEIGHBOURHOOD = 60
FIRST_DAY, DAYS = np.datetime64("2024-01-01T00:00:00"), 730
KM_A_DEGREE = 111.2


def generate(
    folder: Path, visits: int, users: int | None = None, items: int | None = None, categories: bool = False
) -> None:
    """Writes `visits.csv` and `shops.csv`."""
    log, shops = tables(visits, users, items)
    folder.mkdir(parents=True, exist_ok=True)
    csv.write_csv(shops if categories else shops.drop_columns("category"), folder / "shops.csv")
    csv.write_csv(log, folder / "visits.csv", csv.WriteOptions(quoting_style="none"))


def tables(visits: int, users: int | None = None, items: int | None = None, seed: int = 0) -> tuple[pa.Table, pa.Table]:
    """The visits and the shops. Sizes that are not given follow from the number of visits."""
    users, items = users or max(10, visits // 25), items or max(100, int(visits**0.7))
    random = np.random.default_rng(seed)
    per_city = max(1, items // (SHOPS_A_NEIGHBOURHOOD * len(CITIES)))
    areas = per_city * len(CITIES)
    centres = _scattered(np.repeat(list(CITIES.values()), per_city, axis=0), 4 * per_city**0.2, random)

    # Shops are ordered by neighbourhood and kind, so that a draw within either is a draw from a range.
    shelf = np.sort(np.append(np.arange(areas) * len(KINDS), random.integers(areas * len(KINDS), size=items - areas)))
    appeal = np.append(0, random.lognormal(0, 1.3, items).cumsum())
    latitude, longitude = _scattered(centres[shelf // len(KINDS)], 0.45, random).round(6).T
    names = np.char.add(np.char.add(random.choice(NAMES, items), " "), np.array(KINDS)[shelf % len(KINDS)])
    shops = {"item_id": _ids("shop-", np.arange(items)), "name": names, "latitude": latitude, "longitude": longitude}
    shops |= {
        "city": np.array(list(CITIES))[shelf // len(KINDS) // per_city],
        "is_open": (random.random(items) > 0.04) * 1,
        "category": np.array([f"{group} > {kind}" for group, kind in zip(GROUPS, KINDS, strict=True)])[
            shelf % len(KINDS)
        ],
    }

    home = random.choice(areas, users, p=(weights := random.lognormal(0, 0.7, areas)) / weights.sum())
    work = home - home % per_city + random.integers(per_city, size=users)
    tastes = (home % 4 * 3)[:, None] + random.geometric(0.4, (users, 3))  # three favourite kinds each
    who = random.choice(users, visits, p=(activity := random.lognormal(0, 0.9, users)) / activity.sum())
    outing, elsewhere = random.random(visits), random.integers(areas, size=visits)
    across_town = home[who] - home[who] % per_city + elsewhere % per_city
    area = np.select([outing < 0.55, outing < 0.8, outing < 0.97], [home[who], work[who], across_town], elsewhere)
    kind = tastes[who, random.integers(3, size=visits)] % len(KINDS)
    starts = np.searchsorted(shelf, np.arange(areas * len(KINDS) + 1))
    wanted = area * len(KINDS) + kind
    any_kind = (starts[wanted] == starts[wanted + 1]) | (random.random(visits) < 0.25)
    low = appeal[starts[np.where(any_kind, area * len(KINDS), wanted)]]
    high = appeal[starts[np.where(any_kind, (area + 1) * len(KINDS), wanted + 1)]]
    what = np.searchsorted(appeal, random.uniform(low, high), side="right").clip(1, items) - 1
    when = FIRST_DAY + np.sort(random.integers(DAYS * 86_400, size=visits))
    log = {"user_id": _ids("user-", who), "item_id": _ids("shop-", what), "timestamp": when}
    return pa.table(log), pa.table(shops)


def _scattered(centres: Array, km: float, random: np.random.Generator) -> Array:
    degrees = random.normal(0, km / KM_A_DEGREE, centres.shape)
    degrees[:, 1] /= np.cos(np.radians(centres[:, 0]))
    return centres + degrees


def _ids(prefix: str, numbers: Array) -> pa.Array:
    return compute.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")
