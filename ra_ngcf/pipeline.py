"""The recommender on one page: its models, its candidate sources and its features.

To add one, write its file and give it a line here. docs/architecture.md has an example of each.
"""

from ra_ngcf.data.user_batch import HistoryWeighting
from ra_ngcf.features.attributes import AttributeFeatures
from ra_ngcf.features.geography import GeographyFeatures
from ra_ngcf.features.graph import GraphFeatures
from ra_ngcf.features.like_minded import LikeMindedFeatures
from ra_ngcf.features.neighbours import NeighbourFeatures
from ra_ngcf.features.returns import HabitFeatures, ReturnFeatures
from ra_ngcf.features.statistics import StatisticFeatures
from ra_ngcf.features.time import RecentNeighbourFeatures, TrendFeatures
from ra_ngcf.models.base import Model
from ra_ngcf.models.ease import Ease
from ra_ngcf.models.item_knn import ItemKnn
from ra_ngcf.models.item_statistics import ItemStatistics
from ra_ngcf.models.item_trends import ItemTrends
from ra_ngcf.models.location_clusters import LocationClusters
from ra_ngcf.models.low_pass import LowPass
from ra_ngcf.models.ra_ngcf.model import RaNgcf
from ra_ngcf.models.recent_item_knn import RecentItemKnn
from ra_ngcf.models.user_knn import UserKnn
from ra_ngcf.ranker.recipe import Recipe
from ra_ngcf.retrieval.graph import GraphTop
from ra_ngcf.retrieval.item_item import SimilarItems, SimilarItemsInPartition
from ra_ngcf.retrieval.location import LocationFavourites
from ra_ngcf.retrieval.own import OwnFavourites
from ra_ngcf.retrieval.popular import Popular, PopularNearby
from ra_ngcf.retrieval.recent import RecentlyPopular, RecentlySimilarItems

# All but the graph model. `build-item-models` fits them.
ITEM_MODELS: tuple[type[Model], ...] = (
    ItemStatistics,
    ItemTrends,
    ItemKnn,
    RecentItemKnn,
    UserKnn,
    Ease,
    LowPass,
    LocationClusters,
)
# And `train` fits the first of these.
MODELS: tuple[type[Model], ...] = (RaNgcf, *ITEM_MODELS)

WEIGHTING = HistoryWeighting()

# For the items that a user has not visited. A source with a count of 0 is only measured.
NEW_ITEMS = Recipe(
    sources=(
        GraphTop(count=170),
        SimilarItems(count=100),
        SimilarItemsInPartition(count=20),
        RecentlySimilarItems(count=60),
        LocationFavourites(count=20),
        RecentlyPopular(count=30),
        PopularNearby(count=0),
        Popular(count=0),
    ),
    families=(
        GraphFeatures(),
        NeighbourFeatures(),
        RecentNeighbourFeatures(),
        LikeMindedFeatures(),
        GeographyFeatures(),
        StatisticFeatures(),
        TrendFeatures(),
        AttributeFeatures(),
    ),
)

# For the items that they have.
RETURNS = Recipe(
    sources=(OwnFavourites(count=100),),
    families=(
        ReturnFeatures(),
        HabitFeatures(),
        GraphFeatures(),
        StatisticFeatures(),
        TrendFeatures(),
        AttributeFeatures(),
    ),
)
