"""Machine code on disk: when it is used, and when it is compiled again."""

import importlib.util
import io
import shutil
import sys
from pathlib import Path

import numba
import pytest

from pgm_suite.core import garbage, kernel_cache, kernel_compiler, kernels

KERNELS = """
from pgm_suite.core.kernels import kernel
@kernel
def double(x):
    return 2 * x
@kernel
def triple(x):
    return 3 * x
"""
SCRIPT = KERNELS + "print(double(21), len(double.stats.cache_hits))"
DAMAGE = {
    "empty": lambda stored: b"",
    "cut short": lambda stored: stored[: len(stored) // 2],
    "without its last byte": lambda stored: stored[:-1],
    "zeroed at the start": lambda stored: bytes(64) + stored[64:],
    "zeroed in the middle": lambda stored: stored[:1000] + bytes(2000) + stored[3000:],
    "with one bit flipped": lambda stored: stored[:999] + bytes([stored[999] ^ 1]) + stored[1000:],
}


@pytest.fixture
def cache_hits(tmp_path, monkeypatch):
    """Import the kernels afresh, check three calls, and count those that came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "module.py").write_text(KERNELS)

    def run():
        spec = importlib.util.spec_from_file_location("module", tmp_path / "module.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "module", module)
        spec.loader.exec_module(module)
        assert (module.double(21), module.double(0.25), module.triple(21)) == (42, 0.5, 63)
        return len(module.double.stats.cache_hits) + len(module.triple.stats.cache_hits)

    assert (run(), run()) == (0, 3)
    return run


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_compiled_again_and_mended(cache_hits, tmp_path, damage):
    for path in tmp_path.rglob("*.nbc"):
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert (cache_hits(), cache_hits()) == (0, 3)


def test_files_that_have_changed_places_are_compiled_again(cache_hits, tmp_path):
    paths = list(tmp_path.rglob("*.nbc"))
    contents = [path.read_bytes() for path in paths]
    for path, content in zip(paths, contents[1:] + contents[:1], strict=True):
        path.write_bytes(content)
    assert (cache_hits(), cache_hits()) == (0, 3)


def test_files_that_cannot_be_read_or_replaced_are_done_without(cache_hits, tmp_path):
    for path in list(tmp_path.rglob("*.nbc")):
        path.unlink()
        path.mkdir()
    assert (cache_hits(), cache_hits()) == (0, 0)
    assert not list(tmp_path.rglob("*.tmp"))


def test_kernels_are_cached_until_any_module_of_the_package_changes(python, tmp_path):
    package = tmp_path / "copied"
    for folder in ("core", "chain", "graph/gibbs"):
        (package / folder).mkdir(parents=True)
    for module in (kernels, kernel_cache, kernel_compiler, garbage):
        source = Path(module.__file__)
        text = source.read_text("utf-8").replace("pgm_suite.core", "copied.core")
        (package / "core" / source.name).write_text(text, "utf-8")
    helper = package / "graph/gibbs/far.py"
    helper.write_text("FACTOR = 2")
    script = SCRIPT.replace("pgm_suite", "copied").replace("2 * x", "FACTOR * x")
    (package / "chain/near.py").write_text("from copied.graph.gibbs.far import FACTOR" + script)
    (tmp_path / "main.py").write_text("import copied.chain.near")

    def run():
        return python("-B", tmp_path / "main.py", NUMBA_CACHE_DIR="")

    assert run() == "42 0"
    helper.touch()
    (package / ".#lock.py").symlink_to("nowhere")
    assert run() == "42 1"
    helper.write_text("FACTOR = 3")
    assert (run(), run()) == ("63 0", "63 1")


def test_kernels_work_where_no_cache_can_be_written(python, tmp_path):
    # Files stand where the cache folders would go, which stops even the superuser.
    (tmp_path / "module.py").write_text(SCRIPT)
    (tmp_path / "__pycache__").touch()
    nowhere = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "module.py")
    )
    assert [python(tmp_path / "module.py", **nowhere) for _ in range(2)] == ["42 0", "42 0"]


OTHER_INTERNALS = {
    "a module has moved": "sys.modules['numba.core.runtime'] = None",
    "a function takes more": "type(rtsys).initialize = lambda self, context, more: None",
}


@pytest.mark.parametrize("change", OTHER_INTERNALS)
def test_numbas_own_cache_serves_where_its_internals_differ(python, tmp_path, change):
    (tmp_path / "module.py").write_text(f"""
import sys
from numba.core.runtime import rtsys
runtime, initialize = sys.modules["numba.core.runtime"], type(rtsys).initialize
{OTHER_INTERNALS[change]}
{KERNELS}
sys.modules["numba.core.runtime"], type(rtsys).initialize = runtime, initialize
print(double(21), len(double.stats.cache_hits))
""")
    runs = [python(tmp_path / "module.py", NUMBA_CACHE_DIR="") for _ in range(2)]
    assert runs == ["42 0", "42 1"]
    assert list(tmp_path.rglob("*.nbi"))  # The index that only Numba's cache has.


def test_a_later_numba_runs_the_engine_with_its_own_compiler(python, tmp_path):
    (tmp_path / "main.py").write_text("""
import sys, numba
numba.version_info = numba.version_info._replace(short=(1, 0))
from pgm_suite.hmm.model import PlainHMM
hmm = PlainHMM.from_params([1, 0], [[0, 1], [1, 0]], [[1], [1]])
print(hmm.predict([0, 0, 0]), "pgm_suite.core.kernel_compiler" in sys.modules)
""")
    assert python(tmp_path / "main.py", NUMBA_CACHE_DIR=str(tmp_path)) == "[0, 1, 0] False"


def test_disabling_the_compiler_gives_one_clear_message(python, tmp_path):
    (tmp_path / "main.py").write_text("""
from pgm_suite import HMM
try:
    HMM(2).fit([0.1, 0.2, 5.3, 5.1])
except ValueError as error:
    print(error)
""")
    assert python(tmp_path / "main.py", NUMBA_DISABLE_JIT="1").endswith("unset NUMBA_DISABLE_JIT")


def test_bounds_checks_reach_into_helpers_and_have_a_cache_of_their_own(python, tmp_path):
    (tmp_path / "module.py").write_text("""
import numpy as np
from pgm_suite.core import simd
from pgm_suite.core.kernels import inlined, kernel
@inlined
def helper(array, how):
    if how == 0:
        return simd.total(simd.load(array, 3, (0, 0)))
    if how == 1:
        simd.store(array, 3, simd.splat(1.0, (0, 0)))
        return 0.0
    return array[4]
@kernel
def overrun(array, how):
    return helper(array, how)
caught = 0
for how in range(3):
    try:
        overrun(np.zeros(8)[:4], how)
    except IndexError:
        caught += 1
print(caught, len(overrun.stats.cache_hits))
""")
    runs = [python(tmp_path / "module.py", NUMBA_BOUNDSCHECK=checked) for checked in "0101"]
    assert runs == ["0 0", "3 0", "0 1", "3 1"]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_is_told_of_compiling(cache_hits, tmp_path, monkeypatch, is_terminal):
    monkeypatch.setattr(sys, "stderr", shown := io.StringIO())
    shown.isatty = lambda: is_terminal
    kernel_cache._announce_compiling.cache_clear()
    assert (cache_hits(), shown.getvalue()) == (3, "")
    shutil.rmtree(tmp_path / "__pycache__")
    assert (cache_hits(), shown.getvalue().count("compiling")) == (0, is_terminal)
