import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import matplotlib.image
import numpy as np
import polars as pl
import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "<script>document.title='ran'</script><b id=injected>"


@pytest.fixture
def page(nearkin):
    """The report on penguins whose labels, ids, categories and column names are all markup."""
    table = pl.read_csv("penguins.csv", null_values="NA").with_columns(
        pl.col("Sex", "Island") + MARKUP, id=pl.int_range(344).cast(pl.String) + MARKUP
    )
    table.rename({"Body Mass (g)": MARKUP}).write_csv("a.csv")
    outcome = nearkin("evaluate a.csv --label Sex --report report.html --json")
    assert outcome.status == 0
    return Path("report.html").absolute(), json.loads(outcome.out)


def test_the_page_is_self_contained_and_cells_stay_text(page):
    path, scores = page
    html = path.read_text(encoding="utf-8")
    assert f"{scores['accuracy']:.1%}" in html
    assert re.findall(r'(?:src|href)="(\w+):', html) == ["data", "data"]
    assert "<script" not in html
    assert "MALE&lt;script&gt;" in html
    confusion = html[html.index('id="confusion"') : html.index('id="suspects"')]
    assert sum(map(int, re.findall(r">(\d+)</td>", confusion))) == 333
    assert 0 < html.count('class="own"') <= 10


def test_a_tiny_table_has_a_report(nearkin):
    assert nearkin("evaluate train.csv --label kind --report a.html").status == 0
    assert "No training label is contradicted" in Path("a.html").read_text(encoding="utf-8")


@pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")
def test_a_browser_draws_the_charts_and_runs_nothing(page):
    path, _ = page
    options = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={path.parent / 'profile'}",
        "--window-size=1200,900",
        f"--screenshot={path.parent / 'page.png'}",
        "--dump-dom",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.append("--no-sandbox")  # Chromium will not start as root without it
    command = [CHROMIUM, *options, path.as_uri()]
    document = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    assert "<title>Predicting Sex" in document
    assert 'id="injected"' not in document
    pixels = matplotlib.image.imread("page.png")[:, :, :3] * 255
    is_line = np.abs(pixels - (0x1F, 0x63, 0xAD)).max(axis=2) < 8
    assert is_line[:750, :600].sum() > 100
    assert is_line[:750, 600:].sum() > 100
