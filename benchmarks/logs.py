"""Real timed logs, cut in time, and lists judged on what came after."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.harness import DATA

LOGS = ("foursquare-nyc", "foursquare-us", "online-retail")


@dataclass
class Log:
    visits: pd.DataFrame  # user_id, item_id, timestamp, without exact duplicates
    items: pd.DataFrame

    @classmethod
    def read(cls, name):
        if name == "online-retail":
            rows = pd.concat(pd.read_csv(file, dtype={"StockCode": str}) for file in sorted((DATA / name).iterdir()))
            rows = rows[rows.CustomerID.notna() & (rows.Quantity > 0)].astype({"CustomerID": int})
            visits = rows[["CustomerID", "StockCode", "InvoiceDate"]]
            items = rows.groupby("StockCode").Description.first().rename("name").reset_index()
        else:
            visits, items = (pd.read_csv(DATA / name / file) for file in ("checkins.csv.gz", "venues.csv"))
        visits = visits.set_axis(["user_id", "item_id", "timestamp"], axis=1).astype({"user_id": str, "item_id": str})
        visits["timestamp"] = pd.to_datetime(visits.timestamp, unit="s" if visits.timestamp.dtype == int else None)
        items = items.rename(columns={items.columns[0]: "item_id"}).astype({"item_id": str})
        return cls(visits.drop_duplicates(ignore_index=True), items)

    def cut(self, moment=None):
        """The past, with only its own items, and the later visits of its users. By default at 80% of the rows."""
        is_past = self.visits.timestamp < (moment or self.visits.timestamp.quantile(0.8))
        past, later = self.visits[is_past], self.visits[~is_past]
        return Log(past, self.items[self.items.item_id.isin(past.item_id)]), later[later.user_id.isin(past.user_id)]

    def write(self, folder):
        """Returns the config file."""
        self.visits.to_csv(folder / "visits.csv", index=False)
        self.items.to_csv(folder / "items.csv", index=False)
        (folder / "config.yaml").write_text("{lake: lake, interactions: {path: visits.csv}, items: {path: items.csv}}")
        return folder / "config.yaml"

    def judge(self, lists, later, new, k=20):
        """Recall@k and NDCG@k of `user_id, item_id, rank` rows: against the pairs that are `new`, or against all."""
        pairs = later[["user_id", "item_id"]].drop_duplicates()
        if new:
            pairs = pairs.merge(self.visits[["user_id", "item_id"]].drop_duplicates(), "left", indicator=True)
            pairs = pairs[pairs._merge == "left_only"]
        totals = pairs.groupby("user_id").size()
        hits = lists[lists["rank"] <= k].merge(pairs, on=["user_id", "item_id"])
        found = hits.groupby("user_id").size().reindex(totals.index, fill_value=0)
        gain = (1 / np.log2(hits["rank"] + 1)).groupby(hits.user_id).sum().reindex(totals.index, fill_value=0)
        ideal = (1 / np.log2(np.arange(k) + 2)).cumsum()[np.minimum(totals, k) - 1]
        return {
            "recall": round((found / totals).mean(), 4),
            "ndcg": round((gain / ideal).mean(), 4),
            "users": len(totals),
        }
