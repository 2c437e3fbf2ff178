"""Errors that only Windows raises, raised here by hand."""

import errno
import os
import sys

import polars as pl
import pytest

from nearkin import cli, files


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(
    ("platform", "filename", "status"),
    [("win32", None, 141), ("win32", "a?.csv", 1), ("linux", None, 1)],
)
def test_an_invalid_argument_on_a_pipe_means_that_it_closed(
    monkeypatch, platform, filename, status
):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(cli, "_run", raising(OSError(errno.EINVAL, "Invalid argument", filename)))
        patch.setattr(sys, "stdout", pipe)
        patch.setattr(sys, "platform", platform)
        assert cli.main([]) == status


def test_an_output_that_is_open_elsewhere_is_left_whole(tmp_path, monkeypatch):
    path = tmp_path / "a.csv"
    path.write_bytes(b"a\n1\n")
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", raising(PermissionError(errno.EACCES, "Access is denied")))
        patch.setattr(sys, "platform", "win32")
        with pytest.raises(files.FileError, match="close whatever has it open"):
            files.write(pl.DataFrame({"a": [2]}), path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"a\n1\n"]
