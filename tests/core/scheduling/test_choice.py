from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.core.scheduling.choice import choose_jobs

JOBS = st.lists(st.tuples(st.integers(0, 2), st.integers(1, 64), st.integers(1, 500)), max_size=9)


@given(JOBS, st.integers(1, 2000))
def test_it_finds_what_trying_every_set_does(jobs, need_w):
    priority, cost, freed_w = np.array(jobs, np.int64).reshape(-1, 3).T
    sets = (list(x) for n in range(1, len(jobs) + 1) for x in combinations(range(len(jobs)), n))
    enough = [(priority[x].max(), cost[x].sum()) for x in sets if freed_w[x].sum() >= need_w]

    chosen = choose_jobs(priority, cost.astype(float), freed_w.astype(float), need_w)

    assert list(priority[chosen]) == sorted(priority[chosen])
    if enough:
        assert freed_w[chosen].sum() >= need_w
        assert (priority[chosen].max(), cost[chosen].sum()) == min(enough)
    else:
        assert sorted(chosen) == list(range(len(jobs)))


def test_among_thousands_it_is_within_a_small_job_of_the_bound_that_parts_of_jobs_give():
    rng = np.random.default_rng(0)
    cost = 2.0 ** rng.integers(0, 10, 5000)
    freed_w = cost * rng.uniform(60, 120, 5000)
    need_w, order = freed_w.sum() / 3, np.argsort(cost / freed_w)
    bound = np.interp(need_w, np.cumsum(freed_w[order]), np.cumsum(cost[order]))

    chosen = choose_jobs(np.zeros(5000, np.int64), cost, freed_w, need_w)

    assert len(set(chosen)) == len(chosen) and freed_w[chosen].sum() >= need_w
    assert cost[chosen].sum() <= bound + 8
