"""The manual's examples run and print what it shows, and every link leads somewhere."""

import doctest
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nearkin

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), ROOT / "examples/README.md"]


def examples(page):
    """Each block of code, with any block of its output that follows at once."""
    body = r"((?:(?!```).*\n)*)```\n"
    return re.findall(
        rf"^```(python|sh)\n{body}(?:\n```text\n{body})?", page.read_text("utf-8"), re.M
    )


def check_output(shown, printed):
    """A page may cut lines short or leave them out. Fitting may differ a little between CPUs."""
    number = r"\d+(?:\.\d+)?"
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    for line in filter(None, (" ".join(line.split()) for line in shown.splitlines())):
        pattern = f"({number})".join(map(re.escape, re.split(number, line)))
        values = pytest.approx([float(each) for each in re.findall(number, line)], rel=0.25)
        matches = filter(None, (re.match(pattern, each) for each in lines))
        is_printed = any([float(each) for each in match.groups()] == values for match in matches)
        assert is_printed or line == "...", f"{line!r} is not in:\n{printed}"


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace = {"__name__": "__main__"}
    for language, code, shown in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            check_output(shown, capsys.readouterr().out)
        else:
            result = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
            check_output(shown, result.stdout + result.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("name", nearkin.__all__)
def test_a_public_name_is_in_the_reference_and_describes_each_parameter(name):
    assert f":: nearkin.{name}\n" in (ROOT / "docs/reference/python.rst").read_text("utf-8")
    public = getattr(nearkin, name)
    methods = [each for key, each in inspect.getmembers(public, inspect.isroutine) if key[0] != "_"]
    for each in [public] * (name != "NearkinWarning") + methods:
        if getattr(each, "__module__", "").startswith("nearkin"):
            words = re.findall(r"\w+", inspect.getdoc(each))
            assert set(inspect.signature(each).parameters) <= {"self", *words}, each


@pytest.mark.parametrize(
    "name", ["Index", "KNeighborsClassifier", "TableClassifier", "TableRegressor", "knn"]
)
def test_a_docstrings_example_prints_what_it_shows(name):
    example = doctest.DocTestParser().get_doctest(
        getattr(nearkin, name).__doc__, {name: getattr(nearkin, name)}, name, None, 0
    )
    assert doctest.DocTestRunner().run(example) == (0, len(example.examples))
    assert example.examples
