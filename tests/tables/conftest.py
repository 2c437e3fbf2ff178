from pathlib import Path

import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def penguins():
    return Path(__file__).parents[2] / "examples" / "penguins.csv"


@pytest.fixture(scope="session")
def loans():
    """A mixed table whose label follows `income` and `home`, with a rare class."""
    random = np.random.default_rng(0)
    income = random.normal(size=400)
    home = random.choice(["rent", "own", "family"], 400)
    risk = income - (home == "rent") + random.normal(0, 0.8, 400)
    return pl.DataFrame(
        {
            "loan_id": [f"L{number}" for number in range(400)],
            "income": (30_000 + 8_000 * income).round(),
            "age": random.integers(18, 70, 400),
            "home": home,
            "status": np.where(risk < -1.5, "bad", "good"),
        }
    )
