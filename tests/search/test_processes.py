"""The compiled-code cache, forks and interrupts, each in processes of its own."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import nearkin

EXAMPLE = "import nearkin; print(nearkin.euclidean_distance([3, 4], [0, 0]))"


def start(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output(process):
    try:
        printed, errors = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return printed.strip()


@pytest.fixture
def install(tmp_path):
    package = Path(nearkin.__file__).parent
    shutil.copytree(package, tmp_path / "nearkin", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_import_loads_no_heavy_library():
    code = "import nearkin, sys; print({'numpy', 'numba', 'polars', 'sklearn'} & set(sys.modules))"
    assert output(start(code)) == "set()"


def test_the_cache_survives_races_damage_and_edits(install):
    def run():
        return start(EXAMPLE, PYTHONPATH=install, NUMBA_CACHE_DIR=install / "cache")

    def saved():
        return {path: path.stat().st_mtime_ns for path in install.glob("cache/*/*")}

    assert [output(process) for process in [run(), run()]] == ["5.0", "5.0"]
    first = saved()
    assert len(first) >= 2
    assert output(run()) == "5.0"
    assert saved() == first

    for number, path in enumerate(first):
        path.write_bytes(path.read_bytes()[: 500 * number])
    assert output(run()) == "5.0"

    callee = install / "nearkin/search/kernels/matrix.py"
    callee.write_text(
        callee.read_text().replace("convert(values, np.float64)", "convert(values, np.float64) * 2")
    )
    assert output(run()) == "10.0"


def test_no_writable_folder(install):
    for folder in [path.parent for path in install.rglob("__init__.py")]:
        (folder / "__pycache__").touch()  # a file in the way stops even root
    nowhere = install / "nearkin/__init__.py/home"
    process = start(
        EXAMPLE, PYTHONPATH=install, HOME=nowhere, XDG_CACHE_HOME=nowhere, NUMBA_CACHE_DIR=""
    )
    assert output(process) == "5.0"
    assert not list(install.rglob("*.nbc"))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_searching_after_a_fork():
    code = """
import os, numpy as np, nearkin
X = np.random.default_rng(0).normal(size=(20_000, 32))
search = lambda: nearkin.Index(X, strategy="projection").search(X[:500], 3).rows
before = search()
if (child := os.fork()) == 0:
    os._exit(0 if (search() == before).all() else 1)
print(os.waitpid(child, 0)[1])
"""
    assert output(start(code)) == "0"


@pytest.mark.skipif(os.name == "nt", reason="needs SIGINT")
def test_an_interrupt_stops_hours_of_work():
    code = """
import numpy as np, nearkin
X = np.random.default_rng(0).normal(size=(300_000, 32))
index = nearkin.Index(X, "minkowski", p=0.5)
index.search(X[:1], 1)
try:
    print("searching", flush=True)
    index.search(X, 1)
except KeyboardInterrupt:
    print(index.search(X[7], 1).rows.item())
"""
    process = start(code)
    assert process.stdout.readline() == "searching\n"
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.5)
    process.send_signal(signal.SIGINT)
    assert output(process) == "7"


def test_a_thread_searches_after_the_main_thread_ends():
    code = """
import threading, numpy as np
def search():
    threading.main_thread().join()
    import nearkin
    X = np.random.default_rng(0).normal(size=(20_000, 32))
    print(nearkin.Index(X).search(X[:500], 1).rows.sum())
threading.Thread(target=search).start()
"""
    assert output(start(code)) == str(sum(range(500)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forking_while_another_thread_compiles(tmp_path):
    code = """
import os, signal, threading, time, nearkin
from numba.core.compiler_lock import global_compiler_lock as lock
distance = lambda measure=nearkin.euclidean_distance: measure([3, 4], [0, 0])
threading.Thread(target=distance).start()
while not lock.is_locked() and lock._lock.acquire(False):
    lock._lock.release()
    time.sleep(0.01)
if (child := os.fork()) == 0:
    signal.alarm(60)
    os._exit(0 if distance() == 5 else 1)
print(os.waitpid(child, 0)[1])
"""
    assert output(start(code, NUMBA_CACHE_DIR=tmp_path)) == "0"


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_compiling_is_announced_once_and_only_on_a_terminal(tmp_path):
    def shown():
        screen, terminal = os.openpty()
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "a")}
        subprocess.run(
            [sys.executable, "-c", EXAMPLE], env=environment, stderr=terminal, check=True
        )
        os.write(terminal, b"end")
        text = os.read(screen, 4096).decode()
        os.close(screen), os.close(terminal)
        return text

    assert [shown().count("compiling") for _ in range(2)] == [1, 0]
    assert start(EXAMPLE, NUMBA_CACHE_DIR=tmp_path / "b").communicate() == ("5.0\n", "")
