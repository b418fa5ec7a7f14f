"""How much each kind of event says that a user likes an item. Below 0 it is a dislike, and 0 leaves the row out."""

from collections.abc import Mapping

from ra_ngcf.ingest.columns import plain

OTHER = 1.0  # a purchase, a check-in, and any kind that is not named here or in the config
KINDS_SHOWN = 20
_USUAL = {
    0.5: "cart addtocart addedtocart cartadd addtobasket basket wishlist addtowishlist save bookmark begincheckout",
    0.2: "view viewed viewitem itemview productview productviewed pageview detailview pv click clicked selectitem",
    0.0: "impression viewitemlist",
    -1.0: "removefromcart removedfromcart cartremove removefrombasket productremoved removefromwishlist return "
    "returned refund refunded cancel canceled cancelled cancellation complaint dislike thumbsdown hide notinterested",
}
USUAL = {kind: strength for strength, kinds in _USUAL.items() for kind in kinds.split()}


def strengths(given: Mapping[str, float]) -> dict[str, float]:
    """By kind, without case, spaces or punctuation."""
    return USUAL | {plain(kind): strength for kind, strength in given.items()}


def strength_of(kind: str, given: Mapping[str, float]) -> float:
    return strengths(given).get(plain(kind), OTHER)
