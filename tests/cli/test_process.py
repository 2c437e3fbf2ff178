"""What only a real process shows."""

import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

PROGRAM = [sys.executable, "-m", "nearkin"]
PREDICT = ["predict", "train.csv", "new.csv", "--label", "kind", "-k", "1"]


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in report.splitlines()}


def test_help_imports_nothing_heavy():
    modules = imported("fill", "--help")
    assert "typer" in modules
    assert not modules & {"numpy", "polars", "numba", "rich"}


def test_a_table_needs_neither_scikit_learn_nor_pandas(nearkin):
    modules = imported("fill", "penguins.csv", "--label", "Sex")
    assert "polars" in modules
    assert not modules & {"sklearn", "pandas", "matplotlib"}


def test_version_and_bare_command(nearkin):
    assert nearkin("--version")[:2] == (0, f"nearkin {version('nearkin')}\n")
    assert "predict" in nearkin("").out


def test_a_closed_pipe_ends_quietly(nearkin):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*PROGRAM, *PREDICT[:2], "-", *PREDICT[3:]]
    done = subprocess.run(command, input=b"x\n1\n", stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.returncode == 141
    assert b"rror" not in done.stderr


def test_an_interrupt_leaves_no_output(nearkin, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    Path("new.csv").write_text("x\n1\n")
    before = set(Path().iterdir())
    monkeypatch.setattr("nearkin.search.index.Index.search", interrupt)
    assert nearkin("", *PREDICT, "-o", "out.csv").status == 130
    assert set(Path().iterdir()) == before


def test_a_terminal_gets_a_progress_bar(nearkin):
    pty = pytest.importorskip("pty")
    Path("new.csv").write_text("x\n1\n8\n9\n")
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
    impatient = "import nearkin.cli, nearkin.progress as p; p._PATIENCE = -1; nearkin.cli.run()"
    command = [sys.executable, "-c", impatient, *PREDICT, "-o", "a.csv"]
    subprocess.run(command, stderr=terminal, env=environment, check=True)
    shown = os.read(screen, 1 << 16).decode()
    os.close(terminal)
    os.close(screen)
    assert "Predicting" in shown
    assert "100%" in shown
