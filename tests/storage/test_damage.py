"""Files that were broken by accident, and files made by hand with a valid checksum."""

import io
import json
import pickle
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import xxhash
from scipy import sparse

import nearkin
from nearkin import Index

X = np.array([[1, 0, 2], [0, 3, 0], [4, 0, 5]], np.float32)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nearkin"


def refused(path, message, **options):
    with pytest.raises(ValueError, match=re.escape(str(path))) as caught:
        nearkin.load(path, **options)
    assert re.search(message, str(caught.value).replace(str(path), ""))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("memory_map", [False, True])
def test_every_changed_byte_and_every_cut_is_noticed(path, memory_map):
    nearkin.save(Index(X), path)
    whole = path.read_bytes()
    cuts = [whole[:size] for size in range(len(whole))]
    changes = [cut + bytes([whole[len(cut)] ^ 1]) + whole[len(cut) + 1 :] for cut in cuts]
    for content in (*cuts, *changes, whole + b"\n"):
        path.write_bytes(content)
        refused(path, "cut short or altered|not a nearkin model", memory_map=memory_map)


def test_other_files_are_not_models(path):
    for content in (b"a,b\n1,2\n", pickle.dumps(Index(X))):
        path.write_bytes(content)
        refused(path, "not a nearkin model")


def as_npy(array, **header):
    stream = io.BytesIO()
    fields = np.lib.format.header_data_from_array_1_0(array) | header
    np.lib.format.write_array_header_1_0(stream, fields)
    return stream.getvalue() + array.tobytes()


def take_apart(model, path):
    nearkin.save(model, path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(members.pop("nearkin.json")), members


def put_together(path, document, members, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.comment = b"xxh3-128:" + b"0" * 32
        archive.writestr(
            "nearkin.json", document if type(document) is str else json.dumps(document)
        )
        for name, content in members.items():
            archive.writestr(name, content, compression)
    content = stream.getvalue()
    path.write_bytes(content[:-32] + xxhash.xxh3_128_hexdigest(content).encode())


def test_a_file_from_another_writer_loads(path):
    put_together(path, *take_apart(Index(X), path))  # its arrays are not aligned
    assert nearkin.load(path).search(X, 1).rows.tolist() == [[0], [1], [2]]


def test_a_newer_file_asks_for_an_upgrade_whatever_its_checksum(path):
    document, members = take_apart(Index(X), path)
    put_together(path, document | {"version": 3}, members)
    refused(path, "format version 3.*upgrade nearkin")
    path.write_bytes(path.read_bytes()[:-32] + b"?" * 32)
    refused(path, "format version 3.*upgrade nearkin")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "os.system"}, "there is no 'os.system'"),
        ({"kind": "TableClassifier"}, "damaged"),
        ({"kind": "KNeighborsClassifier"}, "damaged"),
        ({"version": "1"}, "there is no"),
        ({"state": 3}, "holds no index"),
        ({"state": {"$pickle": "x"}}, "not a tag"),
        ({"state": {"$fraction": "1e999999999"}}, "damaged"),
        ({"state": {"$objects": {"shape": [10**12], "values": []}}}, "damaged"),
        ({"state": {"$array": "missing.npy"}}, "damaged"),
        ({"state": [{"$array": "0.npy"}] * 1000}, "more than its size"),
    ],
)
def test_bad_documents(path, change, message):
    document, members = take_apart(Index(X), path)
    put_together(path, document | change, members)
    refused(path, message)


def test_a_bottomless_document(path):
    put_together(path, "[" * 100_000, {})
    refused(path, "damaged")


def test_a_compressed_member_is_never_expanded(path):
    put_together(path, *take_apart(Index(X), path), zipfile.ZIP_DEFLATED)
    refused(path, "is compressed")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (as_npy(X, shape=(10**12, 3)), "does not fit its shape"),
        (as_npy(X, shape=(-3, -3)), "does not fit its shape"),
        (as_npy(X, descr="|O"), "plain values"),
        (as_npy(X[:0], descr="<U0", shape=(10**12, 1)), "plain values"),
        (as_npy(X.astype(">f4")), "little-endian"),
        (as_npy(X.astype(np.uint8), descr="|b1"), "not bool values"),
        (as_npy(X, descr="<U1"), "not <U1 values"),
        (as_npy(X * np.nan), "nan at row 0"),
        (as_npy(X.ravel()), "2-D"),
        (as_npy(X[:0]), "at least one row"),
    ],
    ids=lambda value: value if type(value) is str else "",
)
def test_bad_rows(path, rows, message):
    document, members = take_apart(Index(X), path)
    put_together(path, document, members | {document["state"]["$index"]["data"]["$array"]: rows})
    refused(path, message)


@pytest.mark.parametrize("removed", [[3], [-1], [0.5]])
def test_bad_removed_rows(path, removed):
    document, members = take_apart(Index(X), path)
    members[document["state"]["$index"]["removed"]["$array"]] = as_npy(np.array(removed))
    put_together(path, document, members)
    refused(path, "there is no row|give a list of row numbers")


@pytest.mark.parametrize(
    "parts",
    [
        {"columns": np.int32([0, 3, 1, 0, 2])},
        {"columns": np.int32([0, -1, 1, 0, 2])},
        {"columns": np.int64([0, 2**32, 1, 0, 2])},
        {"starts": np.int64([0, 99, 3, 5])},
        {"starts": np.int64([-9, 2, 3, 5])},
        {"starts": np.int64([0, 2, 3, 6])},
        {"starts": np.int64([])},
        {"starts": np.int64([0, 10**9, 0, 0]), "columns": np.int32([]), "values": np.float32([])},
        {"values": np.float32([1, 2])},
        {"values": np.float32([1, 2, 3, 4, np.inf])},
    ],
)
def test_bad_sparse_rows(path, parts):
    document, members = take_apart(Index(sparse.csr_array(X)), path)
    names = document["state"]["$index"]["data"]["$sparse"]
    put_together(path, document, members | {names[key]: as_npy(parts[key]) for key in parts})
    refused(path, "do not fit together|inf at row 2")


@pytest.mark.parametrize("classes", [[0, 1, 2], [0, -1, 1], [0, 1]])
def test_classes_that_point_outside_the_labels(path, classes):
    document, members = take_apart(nearkin.KNeighborsClassifier(1).fit(X, ["a", "b", "a"]), path)
    members[document["state"]["outputs"][0]["classes"]["$array"]] = as_npy(np.array(classes))
    put_together(path, document, members)
    refused(path, "a class has no label|a class for each row")


# A limit on file size stops a save at a chosen byte: with an error, as a full disk does, or by
# killing the process with SIGXFSZ.
_INTERRUPTED_SAVES = """
import os, resource, signal, sys
import numpy as np, nearkin

path, index = sys.argv[1], nearkin.Index(np.ones((3000, 3)))
old = open(path, "rb").read()
nearkin.save(index, path + ".whole")
size = os.path.getsize(path + ".whole")
os.remove(path + ".whole")
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for action, status in ((signal.SIG_IGN, 7), (signal.SIG_DFL, -signal.SIGXFSZ)):
    for limit in (0, 40, 500, size // 2, size - 100, size - 1):
        if (child := os.fork()) == 0:
            signal.signal(signal.SIGXFSZ, action)
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            try:
                nearkin.save(index, path)
            except ValueError as error:
                os._exit(7 if "nothing was changed" in str(error) else 1)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == status, (action, limit)
        assert open(path, "rb").read() == old
        assert status != 7 or len(os.listdir(os.path.dirname(path))) == 1
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork and resource limits")
def test_a_full_disk_or_a_kill_leaves_the_old_model(path):
    nearkin.save(Index(X), path)
    subprocess.run([sys.executable, "-c", _INTERRUPTED_SAVES, path], check=True)
    assert nearkin.load(path).shape == (3, 3)
