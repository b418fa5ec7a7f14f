"""The user's taste for a candidate's category, brand, chain and words, and what those lead one to expect of it."""

from dataclasses import dataclass

import numpy as np

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.kernels import row_means_at
from ra_ngcf.core.sparse import parts, row_shares
from ra_ngcf.data.attributes import GROUPS
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.features.base import Columns, Feature, FeatureFamily
from ra_ngcf.models.base import Models
from ra_ngcf.models.item_trends import PRIORS, ItemTrends

PLAIN = {"category": "category", "parent": "wider category", "brand": "brand", "chain": "name", "word": "name's words"}


@dataclass(frozen=True)
class AttributeFeatures(FeatureFamily):
    name, label = "attributes", "Categories, brands and names"
    features = (
        *(
            Feature(f"{group}_share", f"their share of items of its {PLAIN[group]}", typical=0, spread=0.2)
            for group in GROUPS
        ),
        *(
            Feature(f"{group}_lift", f"their taste for its {PLAIN[group]} against everyone's", typical=0)
            for group in GROUPS
        ),
        *(
            Feature(f"{kind}_popularity", f"how popular others of its {kind} are", typical=0, spread=0.4)
            for kind in PRIORS
        ),
        *(
            Feature(f"{kind}_return_rate", f"how often people return in its {kind}", typical=0, spread=0.15)
            for kind in PRIORS
        ),
        Feature("unvisited", "nobody has liked it yet", typical=0),
    )

    half_life_days: float = 120
    imagined_items: float = 5  # of everyone's taste, so that a short history gives a small lift

    def __call__(self, users: UserBatch, items: Array, models: Models) -> Columns:
        trends = models[ItemTrends]
        values = {"unvisited": trends.users[items] == 0}
        for at, kind in enumerate(PRIORS):
            values[f"{kind}_popularity"] = trends.prior_popularity[items, at]
            values[f"{kind}_return_rate"] = trends.prior_return_rate[items, at]
        interests, sizes = row_shares(users.interests(self.half_life_days)), np.diff(users.liked.indptr)[:, None]
        for at, group in enumerate(GROUPS):
            kinds = users.catalog.attributes[group]
            if not kinds.nnz:
                continue
            share, ratio = row_means_at(parts(interests), trends.rarities[at], parts(kinds), items)
            lift = np.log((ratio * sizes + self.imagined_items) / (sizes + self.imagined_items))
            values[f"{group}_share"] = np.sqrt(share)
            values[f"{group}_lift"] = lift * (kinds.indptr[items + 1] > kinds.indptr[items])
        return Columns(values)
