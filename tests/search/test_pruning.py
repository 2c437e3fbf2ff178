"""What the counters show: filters rule most rows out, or step aside where they cannot."""

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from searches import KINDS, assert_exact, awkward, index_for

import nearkin
from nearkin.search.metrics import Metric
from nearkin.search.strategies import clusters, coordinates
from nearkin.search.strategies.screen import coders, projection, regions, sorted_screen, tiles


@pytest.mark.parametrize("queries", [1, 7])
def test_the_scan_measures_every_row(queries):
    X, new = awkward("gaussian", 0, 300, queries, 5)
    index = nearkin.Index(X)
    index.search(new, 3)
    assert index.counters == (0, 0, 300 * queries, 0)


@pytest.mark.parametrize(
    ("way", "kind", "width", "compared"),
    [
        ("screen", "gaussian", 64, 1),
        ("products", "gaussian", 70, 1),
        ("products", "offset", 70, 1),
        ("sorted", "gaussian", 64, 1),
        ("inverted", "mostly zero", 200, 1),
        ("projection", "low rank", 64, 0.3),
        ("tree", "gaussian", 3, 0.03),
    ],
)
def test_few_rows_are_measured(way, kind, width, compared):
    X, new = awkward(kind, 0, 20_000, 80, width, np.float32)
    index = index_for(way, X, n_jobs=1)
    index.search(new, 10)
    counters = index.counters
    assert 0 < counters.compared <= compared * 80 * len(X)
    assert 80 * 10 <= counters.measured <= counters.listed < 80 * len(X) / 30
    assert counters.measured < 80 * 60


@pytest.mark.parametrize("way", ["screen", "sorted", "projection"])
def test_a_screen_that_cannot_prune_falls_back_to_scanning(way):
    X, new = awkward("clusters", 0, 8000, 9, 24)  # too few rows to split
    index = index_for(way, X, n_jobs=1)
    assert_exact(index.search(new, 3), X, new)
    assert index.counters.abandoned > 0
    assert index.counters.listed < 9 * len(X) / 4


@pytest.mark.parametrize(
    ("way", "metric"), [("screen", "manhattan"), ("screen", "cosine"), ("sorted", "euclidean")]
)
def test_far_apart_tight_clusters_are_screened_one_by_one(way, metric):
    X, new = awkward("clusters", 0, 13_000, 40, 24)
    X += np.random.default_rng(0).normal(size=X.shape)  # or cosine's own rounding would be in reach
    index, finished = index_for(way, X, metric, n_jobs=1), []
    assert_exact(index.search(new, 3, progress=finished.append), X, new, metric)
    assert sum(finished) == 40
    assert index.counters.measured < 40 * 50
    assert index.counters.compared < 40 * len(X) / 2

    # Queries whose neighbours are in other clusters than their nearest, or in several.
    others = np.concatenate([(X[:20] + X[20:40]) / 2, np.zeros((1, 24)), new[:3]])
    where = np.abs(X - new[0]).max(axis=1) > 100
    where[np.flatnonzero(~where)[:2]] = True
    for mask in (None, where):
        assert_exact(index.search(others, 5, where=mask), X, others, metric, allowed=mask)
        for point in others[-8:]:
            assert_exact(index.search(point, 5, where=mask), X, [point], metric, allowed=mask)


@pytest.mark.parametrize("width", [2, 4, 8])
@pytest.mark.parametrize(("kind", "count"), [("clusters", 3), ("gaussian", 0)])
def test_clusters_are_found_only_where_there_are_some(width, kind, count):
    X = awkward(kind, 0, 140_000, 1, width, np.float32)[0]
    assert len(clusters.find(X, np.arange(len(X), dtype=np.int32), Metric("euclidean"), 1)) == count


@pytest.mark.parametrize(("way", "width"), [("tree", 3), ("screen", 24), ("projection", 24)])
@pytest.mark.parametrize("rule", ["groups", "where"])
def test_a_querys_own_site_is_not_gone_through(way, width, rule):
    random = np.random.default_rng(0)
    sites = random.integers(4, size=20_000)
    X = random.normal(size=(20_000, width)) + 8 * np.eye(4, width)[sites]
    own, index = np.flatnonzero(sites == 1)[:2000], index_for(way, X, n_jobs=1)
    found = index.search_self(5, rows=own, **{rule: sites if rule == "groups" else sites != 1})
    some = nearkin.Neighbors(found.distances[::100], found.rows[::100])
    assert_exact(some, X, X[own[::100]], allowed=sites != 1)
    assert index.counters.listed < len(own) * (
        2000 if way == "projection" else 500
    )  # of the 5,000 at a site


@settings(max_examples=40)
@given(
    st.sampled_from(list(KINDS)),
    st.integers(0, 2**32),
    st.sampled_from([17, 40, 300]),
    st.sampled_from(["euclidean", "cosine"]),
)
def test_no_row_is_nearer_than_its_box(kind, seed, width, metric):
    X, new = awkward(kind, seed, 700, 5, width, np.float32)
    members = np.arange(len(X), dtype=np.int32)
    space = coordinates.centred(X, members, Metric(metric))
    spectrum = projection.Spectrum.of(X, members, space)
    leading = spectrum._onto(spectrum._basis[:, : projection.STRIP])
    order = regions.RegionOrder(leading, X, members, 1)
    coder = coders.ProjectedCoder(spectrum.projection(16), leading.rounding)
    codes, encode = coder.query_encoding(new, tiles.TILES[0])
    encode()
    radii = codes.terms[0, tiles.RADIUS, :5]
    distances = oracle.distances(X[order.members], new, metric)
    reaches = (np.sqrt(2 * distances) if metric == "cosine" else distances) * space.units.factor

    lows, highs = order.boxes.transpose(2, 0, 3, 1).reshape(2, -1, 15).astype(float)
    places, locate = order.locating(new)
    locate()
    leads = places.leads[:, None, :15]
    gaps = np.linalg.norm(np.maximum(np.maximum(lows - leads, leads - highs), 0), axis=2)
    assert sorted(order.members) == members.tolist()
    assert (gaps[:, members // tiles.RUN] <= (reaches + radii[:, None]) * 1.0005).all()


@settings(max_examples=60)
@given(
    st.sampled_from(list(KINDS)),
    st.integers(0, 2**32),
    st.sampled_from([1, 3, 16, 50]),
    st.sampled_from([1, 10, 17, 40]),
    st.sampled_from(["euclidean", "cosine"]),
)
def test_bounds_on_runs_lose_no_neighbour(kind, seed, width, k, metric):
    X, new = awkward(kind, seed, 4000 + seed % 64, 35, width, np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorted_screen, "_STRETCH_BYTES", 1 << 16)
        assert_exact(index_for("sorted", X, metric).search(new, k), X, new, metric)


@pytest.mark.parametrize("radius", [100, 1_000, 3_000, 9_000])
def test_a_wide_radius_finds_every_row_and_measures_few_others(radius):
    index = nearkin.Index(np.arange(200_000.0)[:, None], strategy="tree")
    found = index.within([[0.0], [-1e6], [1 - radius]], radius)
    assert found.starts.tolist() == [0, radius + 1, radius + 1, radius + 3]
    assert found.rows.tolist() == [*range(radius + 1), 0, 1]
    assert found.distances.tolist() == [*range(radius + 1), radius - 1, radius]
    assert index.counters.measured < (50_000 if radius < 8_192 else 250_000)


@pytest.mark.parametrize(("way", "kind"), [("tree", "gaussian"), ("screen", "ties")])
@pytest.mark.parametrize("share", [0.05, 0.4])
def test_many_queries_with_many_matches(way, kind, share):
    X, new = awkward(kind, 0, 2000, 600, 4)
    distances = oracle.distances(X, new, "euclidean")
    radius, order = np.quantile(distances, share), np.argsort(distances, kind="stable")
    ranked = np.take_along_axis(distances, order, 1)
    index = index_for(way, X)
    found = index.within(new, radius)
    np.testing.assert_array_equal(np.diff(found.starts), (ranked <= radius).sum(axis=1))
    np.testing.assert_array_equal(found.rows, order[ranked <= radius])
    np.testing.assert_array_equal(found.distances, ranked[ranked <= radius])
    if way == "tree":  # few queries are searched twice
        assert index.counters.measured < 1.15 * len(found.rows)


def test_rows_that_nearly_tie_do_not_send_the_tree_round_again():
    random = np.random.default_rng(0)
    X = random.normal(size=(20_200, 8)).round() * (1 + np.arange(8) * 3e-4)
    index = index_for("tree", X[200:], n_jobs=1)
    assert_exact(index.search(X[:200], 10), X[200:], X[:200])
    assert index.counters.compared < 200 * 750  # one walk compares about 620 rows


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_products_measure_no_more_copies_once_a_query_has_enough(metric):
    X = np.random.default_rng(0).integers(1, 4, (40_000, 2)).astype(np.float32)
    index = index_for("products", X[:30_000], metric)
    index.add(X[30_000:])
    index.remove(np.arange(0, 200, 3))
    allowed = (np.arange(len(X)) >= 200) | (np.arange(len(X)) % 3 > 0)
    assert_exact(index.search(X[:8], 20), X, X[:8], metric, allowed=allowed)
    assert index.counters.measured < 8 * 2_000  # of 4,400 copies or more each
