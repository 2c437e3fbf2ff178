import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir
from searches import assert_exact, awkward, index_for

from nearkin.search.kernels import simd


@pytest.mark.parametrize("name", simd.supported())
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("kind", ["gaussian", "signs", "sorted"])  # the last two fill 16 bits
def test_each_lowering_that_runs_here(name, metric, kind, monkeypatch):
    assert simd.reproduces_known_results(name)
    monkeypatch.setattr(simd, "chosen", lambda: name)
    X, new = awkward(kind, 0, 1000, 9, 300)
    assert_exact(index_for("screen", X, metric).search(new, 5), X, new, metric)


@pytest.mark.parametrize(
    ("name", "triple", "features", "instruction", "count"),
    [
        ("avx2", "x86_64-linux-gnu", "+avx2", "vpmaddubsw", 2),
        ("vnni", "x86_64-linux-gnu", "+avxvnni", "vpdpbusd", 2),
        ("vnni", "x86_64-linux-gnu", "+avx512vnni,+avx512vl", "vpdpbusd", 2),
        ("sdot", "aarch64-linux-gnu", "+dotprod", "sdot", 4),
    ],
)
def test_emitted_assembly(name, triple, features, instruction, count):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        machine = llvm.Target.from_triple(triple).create_target_machine(features=features)
    except RuntimeError:
        pytest.skip(f"this LLVM cannot target {triple}")
    module, vector = ir.Module(), ir.VectorType(ir.IntType(32), 16)
    function = ir.Function(module, ir.FunctionType(vector, [vector] * 3), "step")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(builder.bitcast(simd.LOWERINGS[name].dot(builder, *function.args), vector))
    assert (
        machine.emit_assembly(llvm.parse_assembly(str(module))).count(f"{instruction}\t") == count
    )


def test_a_lowering_with_wrong_results_is_passed_over(monkeypatch):
    wrong = simd.LOWERINGS["portable"]._replace(widen=lambda _, sums: sums)
    monkeypatch.setattr(simd, "LOWERINGS", {"wrong": wrong, "portable": simd.LOWERINGS["portable"]})
    monkeypatch.delenv("NEARKIN_SIMD", raising=False)
    assert simd.supported() == ["wrong", "portable"]
    assert simd.chosen.__wrapped__() == "portable"


def test_a_lowering_that_the_cpu_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("NEARKIN_SIMD", "mmx")
    with pytest.raises(ValueError, match=r"'mmx'.*portable"):
        simd.chosen.__wrapped__()


def test_the_screen_measures_few_rows(monkeypatch):
    from nearkin.search import screen

    made, make = [], screen.shortlists
    monkeypatch.setattr(screen, "shortlists", lambda *a: made.append(make(*a)) or made[-1])
    X, new = awkward("gaussian", 0, 20_000, 4, 64, np.float32)
    index_for("screen", X, n_jobs=1).search(new, 10)
    assert 40 <= sum(lists.counters[:, 3].sum() for lists in made) < 4 * len(X) / 50
