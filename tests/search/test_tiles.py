"""Every tile, on this CPU where it runs and through its portable lowering everywhere."""

import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from searches import assert_exact, awkward, index_for

from nearkin.search.kernels import simd
from nearkin.search.strategies.screen import choice, comparing, tiles
from nearkin.search.strategies.screen.tiles import TILES, Kind

METRICS = {Kind.DOT: "euclidean", Kind.LEVELS: "manhattan", Kind.BITS: "hamming"}
LOWERED = [tile.lowered_portably() for tile in TILES if tile.product != tile.portable]
RUNNABLE = [*LOWERED, *(t for t in TILES if t in choice.supported() or t.product == t.portable)]


def label(tile):
    return f"{tile.kind.value} {tile.name}{'' if tile.needs else ', portably'}"


def finish_of(tile):
    return comparing.squared if tile.kind is Kind.LEVELS else comparing.products


def named(name, kind=Kind.DOT):
    return next(tile for tile in TILES if (tile.name, tile.kind) == (name, kind))


@pytest.mark.parametrize("tile", RUNNABLE, ids=label)
def test_each_tile_is_exact_and_prunes(tile, monkeypatch):
    assert choice.gives_known_sums(tile, finish_of(tile))
    monkeypatch.setattr(choice, "chosen", lambda *_: tile)
    metric = METRICS[tile.kind]
    # Signs and sorted columns fill a 16-bit sum. The sizes are on either side of a tile's edges.
    for kind, rows, queries, width in [
        ("gaussian", 1025, 17, 300),
        ("signs", 511, 9, 1100),
        ("sorted", 1000, 7, 129),
        ("heavy tails", 33, 3, 5),
    ]:
        X, new = awkward(kind, 0, rows, queries, width)
        X, new = (X > 0, new > 0) if tile.kind is Kind.BITS else (X, new)
        index = index_for("screen", X, metric, n_jobs=1)
        assert_exact(index.search(new, 5), X, new, metric)
        if kind == "gaussian":
            assert index.counters.compared == rows * queries
            assert index.counters.measured < rows * queries / 10


@pytest.mark.parametrize("tile", [t for t in RUNNABLE if t.kind is Kind.DOT], ids=label)
def test_each_tile_bounds_runs_exactly(tile, monkeypatch):
    monkeypatch.setattr(choice, "chosen", lambda *_: tile)
    for kind, rows, queries, width in [
        ("gaussian", 4001, 49, 20),
        ("signs", 1039, 33, 128),
        ("sorted", 1000, 7, 127),
        ("heavy tails", 530, 31, 5),
    ]:
        X, new = awkward(kind, 0, rows, queries, width)
        index = index_for("sorted", X, n_jobs=1)
        assert_exact(index.search(new, 5), X, new)
        if kind == "gaussian":
            assert index.counters.listed < queries * 25


@pytest.mark.parametrize("tile", [t for t in RUNNABLE if t.codes.largest == 127], ids=label)
def test_the_largest_sums_fit_32_bits(tile, monkeypatch):
    monkeypatch.setattr(choice, "chosen", lambda *_: tile)
    X = np.repeat(np.array([[1], [-1], [0], [0.5], [-0.5]], np.float32), 65_536, axis=1)
    assert_exact(index_for("screen", X).search(X[:3], 2), X, X[:3])


def assembly(tile, triple, cpu, features):
    """A tile's steps for one word, compiled for another machine."""
    from llvmlite import ir

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features)
    except RuntimeError:
        pytest.skip(f"this LLVM cannot target {triple}")
    module, vector = ir.Module(), ir.VectorType(ir.IntType(8 * tile.word().itemsize), 16)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [vector.as_pointer()] * 3), "f")
    builder = ir.IRBuilder(function.append_basic_block())
    simd._enable(builder, tile.product.feature)
    sums = tile.product.step(builder, *map(builder.load, function.args))
    builder.store(builder.bitcast(sums, vector), function.args[0])
    builder.ret_void()
    return machine.emit_assembly(llvm.parse_assembly(str(module)))


@pytest.mark.parametrize(
    ("tile", "cpu", "instruction", "count"),
    [
        (named("avx512vnni"), "cascadelake", r"vpdpbusd\t.*zmm", 1),
        (named("avx512"), "skylake-avx512", r"vpmaddubsw\t.*zmm", 1),
        (named("vnni"), "alderlake", r"vpdpbusd\t.*ymm", 2),
        (named("avx2"), "haswell", r"vpmaddubsw\t.*ymm", 2),
        (named("avx512", Kind.LEVELS), "skylake-avx512", r"vpsadbw\t.*zmm", 2),
        (named("avx2", Kind.LEVELS), "haswell", r"vpsadbw\t.*ymm", 4),
        (named("avx512vnni", Kind.BITS), "icelake-server", r"vpopcntd\t.*zmm", 1),
        (named("sdot"), "generic", r"sdot\t", 4),  # as LLVM sees an ARM CPU that it does not know
    ],
)
def test_emitted_assembly(tile, cpu, instruction, count):
    triple = "aarch64-linux-gnu" if tile.name == "sdot" else "x86_64-linux-gnu"
    assert len(re.findall(instruction, assembly(tile, triple, cpu, ""))) == count


@pytest.mark.parametrize(("listed", "best"), [(True, "sdot"), (False, "portable")])
def test_sdot_is_chosen_on_linux_where_only_numpy_lists_it(listed, best, monkeypatch):
    monkeypatch.delenv("NEARKIN_SIMD", raising=False)
    monkeypatch.setattr(simd, "_target", lambda: ("aarch64-unknown-linux-gnu", "generic", "+neon"))
    monkeypatch.setattr(simd, "_numpy_features", lambda: {"ASIMDDP": listed})
    monkeypatch.setattr(simd, "cpu_features", simd.cpu_features.__wrapped__)
    assert choice.candidates(Kind.DOT)[0].name == best


def test_numpy_still_lists_features():
    assert "ASIMDDP" in simd._numpy_features()


def _bad_operands(builder, sums, rows, query):
    return simd.call_llvm(builder, "llvm.ctpop.v16i32", sums.type, sums, rows)


@pytest.mark.parametrize(
    "fault", [{"widen": lambda _, sums: sums}, {"step": _bad_operands}], ids=["sums", "compiling"]
)
def test_a_faulty_tile_is_passed_over(fault, monkeypatch):
    good = named("portable")
    bad = good._replace(name=f"bad_{next(iter(fault))}", product=good.product._replace(**fault))
    monkeypatch.setattr(tiles, "TILES", (bad, good))
    monkeypatch.delenv("NEARKIN_SIMD", raising=False)
    assert choice.candidates(Kind.DOT) == [bad, good]
    assert choice.chosen(Kind.DOT, comparing.products) == good


@pytest.mark.parametrize("tile", [t for t in choice.supported() if t.kind is Kind.DOT], ids=label)
def test_a_tile_can_be_named(tile, monkeypatch):
    monkeypatch.setenv("NEARKIN_SIMD", tile.name)
    assert choice.candidates(Kind.DOT)[0] == tile


def test_a_tile_that_the_cpu_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("NEARKIN_SIMD", "mmx")
    with pytest.raises(ValueError, match=r"'mmx'.*portable"):
        choice.candidates(Kind.DOT)


@pytest.mark.parametrize("features", [frozenset(), frozenset({"avx512f"})], ids=["16", "32"])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_products_are_exact_at_either_height(monkeypatch, features, dtype, metric):
    monkeypatch.setattr(simd, "cpu_features", lambda: features)
    for width, queries in [(1, 3), (8, 4), (63, 5), (64, 1), (137, 70)]:
        X, new = awkward("gaussian", width, 333, queries, width)
        X, new = (X * 50 + 1e6).astype(dtype), new * 50 + 1e6
        index = index_for("products", X, metric)
        assert_exact(index.search(new, 4), X, new, metric)
        assert index.counters.measured < queries * len(X) / 4
