"""The rows of `regions`: each region's name and geometry."""

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from ra_ngcf.data import ids
from ra_ngcf.geography import gazetteer
from ra_ngcf.geography.places import AXES

QUARTER_KM = 3  # how near a named place must be to stand for a part of a locality


def described(edges: pa.Table, items: pa.Table, shapes: pa.Table | None) -> pa.Table:
    """By its items' commonest locality, or else their postal code's name, or else the gazetteer.

    A locality that spans several regions of a level gets each one's quarter in front. A postal code with no polygon
    is a point.
    """
    own = items.select([*AXES, "locality", "place_name"]).take(edges["item_index"]).to_pandas()
    own = own.assign(region_id=edges["region_id"].to_numpy(), level=edges["level"].to_numpy())
    is_code = own.region_id.isin([id for id in own.region_id.unique() if not ids.is_cell(id)])
    own["locality"] = (
        own.locality.where(own.locality.notna() | ~is_code, own.place_name).astype("string").fillna("").astype(object)
    )
    own["named"] = own.locality != ""
    groups = own.groupby(["region_id", "level", "named", "locality"])
    found = groups[list(AXES)].median().assign(size=groups.size()).reset_index()
    found = found.sort_values(["named", "size"], ascending=False, kind="stable").drop_duplicates("region_id")
    found = found.sort_values(["level", "region_id"], ignore_index=True)
    points = found[list(AXES)].to_numpy(float)

    names = found.locality.where(found.named)
    names[~found.named] = pd.Series(gazetteer.names(points[~found.named]), found.index[~found.named], object)
    if (shared := found.named & found.duplicated(["level", "locality"], keep=False) & found.latitude.notna()).any():
        names[shared] = list(map(_with_quarter, names[shared], *gazetteer.nearest(points[shared]), strict=True))

    geometry = pd.Series(np.where(found.latitude.isna(), None, shapely.to_wkb(shapely.points(points[:, ::-1]))))
    if shapes is not None:
        geometry = found.region_id.map(shapes.to_pandas().set_index("region_id").geometry).fillna(geometry)
    columns = {
        "name": pa.array(names, pa.string(), from_pandas=True),
        "geometry": pa.array(geometry, pa.binary(), from_pandas=True),
    }
    return pa.table({"region_id": pa.array(found.region_id, pa.string()), "level": found.level} | columns)


def _with_quarter(locality: str, quarter: str, km: float) -> str:
    is_same = quarter.casefold().startswith(locality.partition(",")[0].casefold())
    return locality if km > QUARTER_KM or is_same else f"{quarter}, {locality}"
