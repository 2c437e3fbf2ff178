import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist
from scipy.stats import binomtest

from nearkin import TableClassifier, TableRegressor, load, save
from nearkin.report import charts, classes, projection, suspects, write_report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "<script>document.title='ran'</script><b id=injected>"
VERSION_1 = Path(__file__).parents[1] / "storage" / "version1"


def section(page, name):
    return re.search(rf'<(section|header) id="{name}".*?</\1>', page, re.S)[0]


def words(markup):
    return " ".join(html.unescape(re.sub(r"</?(b|bdi|code|q)>|(<[^>]*>)", _gap, markup)).split())


def _gap(tag):
    return " " if tag[2] else ""


def lines(markup):
    return [words(line) for line in re.findall(r"<tr.*?</tr>", markup, re.S)]


def blobs(sizes, noise=0.6):
    random = np.random.default_rng(0)
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = random.normal(size=(len(sizes), 4))[y] + noise * random.normal(size=(len(y), 4))
    return pl.DataFrame(X, list("abcd")).with_columns(y=np.strings.add("c", y.astype(str)))


@pytest.fixture
def report(tmp_path):
    def write(model, test=None):
        write_report(model, model.evaluate(test), tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text(encoding="utf-8")
        assert not re.search(r"\b(nan|inf|None)\b", page)
        return page

    return write


@pytest.fixture
def marked_up(nearkin):
    """The report on penguins whose labels, ids, categories and column names are all markup."""
    table = pl.read_csv("penguins.csv", null_values="NA").with_columns(
        pl.col("Island") + MARKUP,
        pl.col("Sex") + "企鵝\u202e" + MARKUP,
        id=pl.int_range(344).cast(pl.String) + MARKUP,
    )
    table.rename({"Body Mass (g)": "كتلة" + MARKUP}).write_csv("a.csv")
    outcome = nearkin("evaluate a.csv --label Sex --id id -k 3 --report report.html --json")
    assert outcome.status == 0
    return Path("report.html").read_text(encoding="utf-8"), json.loads(outcome.out)


def test_the_page_is_self_contained_and_cells_stay_text(marked_up):
    page, _ = marked_up
    assert not re.search(r"src=|href=|url\(|@import|<script|<b id|\u202e", page)
    for name in ("classes", "min-share", "map", "suspects"):
        assert "MALE企鵝\\u202e&lt;script&gt;" in section(page, name)
    assert "كتلة&lt;script&gt;" in section(page, "columns")
    drawn = "".join(re.findall(r"<figure.*?</figure>", page, re.S))
    assert drawn.isascii()
    assert "MALE" not in drawn


def test_decisions_come_first_and_suspects_last_and_folded(marked_up):
    page, scores = marked_up
    order = ["columns", "classes", "calibration", "min-share", "map", "k", "reading", "suspects"]
    assert re.findall(r'<section id="([\w-]+)"', page) == order
    assert f"right for {scores['accuracy']:.1%}" in words(section(page, "summary"))
    for each in scores["classes"]:
        figures = f"{each['rows']} {each['recall']:.1%} {each['precision']:.1%}"
        assert figures in words(section(page, "classes"))
    assert sum(map(int, re.findall(r">(\d+)</td>", page.split('"confusion"')[1])[:4])) == 333
    assert "--min-share" in section(page, "min-share")
    outside, folded = section(page, "suspects").split("<details>")
    assert "<table" not in outside
    assert 0 < folded.count('class="own"') <= 10


@pytest.mark.parametrize("options", [{"k": 10}, {}])
def test_a_least_share_costs_what_predict_would_leave_blank(report, options):
    table = blobs([1400, 100], noise=0.5)
    model, test = TableClassifier("y", learn=False, **options).fit(table[::2]), table[1::2]
    page = section(report(model, test), "min-share")
    head, _, _, *rest = lines(page)
    shares = [0, *map(float, head.split()[3:])]
    assert 0.9 in shares
    found = [
        model.predict(test, min_share=share).filter(y="c1", prediction="c1").height
        for share in shares
    ]
    assert found[0] > found[-1]
    assert rest[2].split()[:4] == ["c1", "found,", "of", "50"]
    assert list(map(int, rest[2].split()[5::2])) == found
    assert f"{found[shares.index(0.9)]} of the 50 c1 rows" in words(page)


def test_calibration_of_two_classes_follows_the_rarer():
    table = blobs([300, 900], noise=1.3)
    model, test = TableClassifier("y", k=15).fit(table[::2]), table[1::2]
    stated, happened = model.predict_proba(test)[:, 0], (test["y"] == "c0").to_numpy()
    bands = [(stated * 10).astype(int) == each for each in range(10)]
    bands = [rows for rows in bands if rows.any()]
    found = classes.reliability(model.evaluate(test))
    _, *whiskers, (_, _, dots) = found.chart.marks
    wanted = [(stated[rows].mean(), 1 - happened[rows].mean()) for rows in bands]
    assert found.label == "c0"
    assert_allclose(dots, np.multiply(wanted, 100), atol=0.06)
    for (_, _, ends), rows in zip(whiskers, bands, strict=True):
        interval = binomtest(int(happened[rows].sum()), int(rows.sum())).proportion_ci(
            method="wilson"
        )
        assert_allclose([100 - up for _, up in ends], np.multiply(interval, 100), atol=0.06)


def test_26_classes_have_a_matrix(report):
    page = report(TableClassifier("y", k=5).fit(blobs([20] * 26)))
    matrix = re.search(r'<table id="confusion".*?</table>', page, re.S)[0]
    assert sum(map(int, re.findall(r">(\d+)</td>", matrix))) == 26 * 20
    assert "16 other classes" in section(page, "map")


def test_500_classes_fold_away_and_the_worst_come_first(report):
    page = report(TableClassifier("y", k=3).fit(blobs([6] * 500, noise=0.2)))
    assert 'id="confusion"' not in page
    shown, folded = section(page, "classes").split("<details>")
    recalls = [float(line.split()[2][:-1]) for line in lines(shown)[1:] + lines(folded)[1:]]
    assert len(lines(shown)) < 12
    assert len(recalls) == 500
    assert recalls == sorted(recalls)


def test_a_rare_class_is_seen_on_the_map(report):
    page = report(TableClassifier("y", k=5).fit(blobs([20_000, 12])))
    drawn = re.findall(r'<circle class="(\w+)"', section(page, "map"))
    assert drawn[-13:] == ["c0"] + ["c1"] * 12
    assert "extra rows of small classes" in page
    assert "not clearly better" in section(page, "summary")
    assert "c1 is never found" in words(section(page, "min-share"))


def test_a_quantity(nearkin):
    line = "evaluate penguins.csv --report a.html --json --label"
    scores = json.loads(nearkin(line, "Body Mass (g)").out)
    page = Path("a.html").read_text(encoding="utf-8")
    assert f"R squared {scores['r2']:.3f}" in words(section(page, "summary"))
    assert "not clearly better" not in page
    outside = section(page, "errors").count('<circle class="c1"')
    assert outside == round(342 * (1 - scores["interval_coverage"]))
    bands = [line.split() for line in lines(section(page, "calibration"))[1:]]
    rows, errors = (np.array([float(band[at]) for band in bands]) for at in (8, 6))
    assert rows.sum() == 342
    assert rows @ errors / 342 == pytest.approx(scores["mean_absolute_error"], rel=1e-3)
    assert len(set(re.findall(r'<circle class="(s\d)"', section(page, "map")))) == 5


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (TableClassifier, list("aabb")),
        (TableClassifier, [True, False, True, False]),
        (TableRegressor, [1.5, 2, 7, 9]),
        (TableRegressor, [0, 0, 0, 1e-9]),
        (TableRegressor, [0, 0, 0, 0]),
        (TableRegressor, [-3e15, 1e15, 2e15, 8e15]),
    ],
)
def test_four_rows(report, kind, y):
    page = report(kind("y").fit({"x": [1, 2, 8, 9], "y": np.array(y)}))
    assert section(page, "map").count("<circle") == 4


def test_a_test_table_with_a_new_class_and_an_empty_row(report):
    model = TableClassifier("y", k=1).fit({"x": [1, 2, 8, 9], "y": list("aabb")})
    page = report(model, {"x": [1.5, 8.5, 7, None], "y": ["a", "b", "new", "a"]})
    assert "Test: 4 rows" in page
    assert lines(section(page, "classes"))[-4:] == [
        "a b new no answer",
        "a 1 0 0 1",
        "b 0 1 0 0",
        "new 0 1 0 0",
    ]
    assert "No row got an answer" in report(model, {"x": [None, None], "y": ["a", "b"]})


@pytest.mark.parametrize("options", [{"k": 5, "metric": "cosine"}, {"learn": True}])
def test_text_and_embeddings_before_and_after_saving(report, tmp_path, options):
    random, table = np.random.default_rng(0), blobs([100, 100], noise=0.1)
    topics = {"c0": ["rain", "cloud", "wind", "storm"], "c1": ["bread", "soup", "salt", "rice"]}
    notes = [" ".join(random.choice([*topics[y], "the", "some", "today"], 9)) for y in table["y"]]
    wrong = table["y"].clone().scatter(0, "c1")
    table = pl.DataFrame({"note": notes, "vector": table[:, :4].to_numpy(), "y": wrong})
    model = TableClassifier("y", **options).fit(table)
    assert model.features_ == {"note": "text", "vector": "list"}
    save(model, tmp_path / "model")
    fresh, loaded = report(model), report(load(tmp_path / "model"))
    assert section(fresh, "map") == section(loaded, "map")
    assert section(fresh, "map").count("<circle") == 200
    for page in fresh, loaded:
        assert "has c1; its neighbours suggest c0" in words(section(page, "suspects"))


def test_a_version_1_model_has_no_audit(report):
    page = report(load(VERSION_1 / "table.nearkin"))
    assert "There is no audit" in section(page, "suspects")
    assert "<circle" in section(page, "map")


def test_suspects_go_by_a_pandas_index(report):
    frame = blobs([50, 50], noise=0.1).to_pandas().rename(index="case {}".format)
    frame.loc["case 7", "y"] = "c1"
    frame["y"] = pd.Categorical(frame["y"])
    assert "Row case 7 has c1" in words(report(TableClassifier("y", k=5).fit(frame)))


def test_an_audit_of_a_sample_says_so(report, monkeypatch):
    for module in ("nearkin.predict.evaluation", suspects.__name__):
        monkeypatch.setattr(f"{module}.SCORED_ROWS", 150)
    page = report(TableClassifier("y", k=5).fit(blobs([200, 200])))
    assert "In a sample of 150 of the 400 training rows" in words(section(page, "suspects"))


def test_the_wrong_arguments_are_named(tmp_path):
    table, path = blobs([9, 9]), tmp_path / "page.html"
    model, other = TableClassifier("y", k=1).fit(table), TableRegressor("a", k=1).fit(table)
    with pytest.raises(TypeError, match="give a TableClassifier"):
        write_report(model.evaluate(), model, path)
    with pytest.raises(TypeError, match="scores is a dict"):
        write_report(model, model.evaluate().to_dict(), path)
    with pytest.raises(ValueError, match="another model's"):
        write_report(model, other.evaluate(), path)
    assert not path.exists()


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_map_is_the_first_two_principal_components(hold, metric):
    points = np.random.default_rng(0).normal(size=(200, 30)) * 0.8 ** np.arange(30) + 1
    places, shown = projection.project(hold(points * 1e200), metric)
    if metric == "cosine":
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    left, sizes, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    found, wanted = pdist(places), pdist(left[:, :2] * sizes[:2])
    assert_allclose(found / found.max(), wanted / wanted.max(), atol=1e-6)
    assert shown == pytest.approx(np.square(sizes[:2]).sum() / np.square(sizes).sum())


@pytest.mark.parametrize(
    ("low", "high", "ticks"),
    [
        (0.1, 0.3, "0.1 0.15 0.2 0.25 0.3"),
        (-12, 31, "-20 -10 0 10 20 30 40"),
        (1990, 2003, "1990 1995 2000 2005"),
        (35_000, 750_000, "0 0.2M 0.4M 0.6M 0.8M"),
    ],
)
def test_axes_have_round_ticks(low, high, ticks):
    assert [text for _, text in charts.Axis.over("", low, high).ticks] == ticks.split()


# The report runs no script, so another page holds it in frames of each width and measures those.
MEASURE = """<script>onload = () => document.title = JSON.stringify([0, 1].map(each => {
  const page = frames[each].document, dots = [...page.querySelectorAll("#map circle")];
  const places = dots.map(dot => dot.getBoundingClientRect().x);
  return {
    title: page.title,
    injected: page.querySelectorAll("#injected").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    spread: (Math.max(...places) - Math.min(...places)) / frames[each].innerWidth,
    colours: new Set(dots.map(dot => frames[each].getComputedStyle(dot).fill)).size,
    unfolded: page.querySelector("#suspects table").checkVisibility(),
  };
}))</script>"""


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")
def test_a_browser_fits_the_page_to_any_width_and_runs_nothing(marked_up, tmp_path):
    page = html.escape(marked_up[0])
    frames = "".join(f'<iframe width={width} srcdoc="{page}"></iframe>' for width in (360, 1200))
    (tmp_path / "both.html").write_text(f"<meta charset=utf-8>{MEASURE}{frames}", encoding="utf-8")
    options = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.append("--no-sandbox")  # Chromium will not start as root without it
    command = [CHROMIUM, *options, (tmp_path / "both.html").as_uri()]
    document = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    narrow, wide = json.loads(re.search("<title>(.*?)</title>", document)[1])
    for seen in narrow, wide:
        assert seen.pop("spread") > 0.4
        assert seen == {
            "title": "Predicting Sex: nearkin report",
            "injected": 0,
            "overflow": 0,
            "colours": 2,
            "unfolded": False,
        }
