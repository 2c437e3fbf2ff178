import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from nearkin.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def nearkin(capsys, tmp_path, monkeypatch):
    """Runs a command in a scratch folder that holds penguins.csv and a tiny train.csv."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(__file__).parents[2] / "examples" / "penguins.csv", tmp_path)
    Path("train.csv").write_text("id,x,kind\np,1,low\nq,2,low\nr,8,high\ns,9,high\n")

    def run(line, *more):
        return Outcome(main([*line.split(), *more]), *capsys.readouterr())

    return run
