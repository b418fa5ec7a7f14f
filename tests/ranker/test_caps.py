from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ra_ngcf.ranker.caps import Caps
from ra_ngcf.ranker.ranking import Ranking


@given(seed=st.integers(0, 10_000), k=st.integers(1, 12), most=st.integers(1, 3), slots=st.integers(0, 3))
def test_a_list_is_the_best_that_the_cap_and_the_kept_places_allow(seed, k, most, slots):
    random, slots = np.random.default_rng(seed), min(slots, k)
    kinds, scores, is_new = random.integers(5, size=20), random.random(20), random.random(20) < 0.3
    caps = Caps(sparse.csr_array(np.eye(5)[kinds]), np.full(5, most), np.zeros(5, bool))
    ranking = Ranking(np.arange(20, dtype=np.int32)[None], scores[None], np.zeros((1, 20), bool))
    found = [
        item for item in ranking.at(caps.choose(ranking, k, is_new[None], slots, strict=False)).items[0] if item >= 0
    ]

    def capacity(items):
        return sum(min(count, most) for count in Counter(kinds[items]).values())

    assert len(set(found)) == len(found) == min(k, capacity(slice(None))) == capacity(found)
    assert is_new[found].sum() >= min(slots, capacity(is_new))
    assert sorted(scores[found], reverse=True) == scores[found].tolist()
    for item in set(range(20)) - set(found):  # it gave way to better ones of its kind, or to better or new ones
        rivals = [other for other in found if scores[other] > scores[item] or is_new[other]]
        assert len(rivals) == k or (kinds[rivals] == kinds[item]).sum() == most
