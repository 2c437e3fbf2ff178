from pathlib import Path

import pytest

from nearkin import Graph


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture
def images(examples):
    return Graph.read(examples / "image.node.csv")


@pytest.fixture
def mixed(images):
    """The images, and users whose `d1` is text."""
    images.query("""
        create().node_schema("user").node_property(@user, "d1").node_property(@user, "age", int32)
        insert().into(@user).nodes([{_id: "ann", d1: "x", age: 30}, {_id: "bob"}])
    """)
    return images
