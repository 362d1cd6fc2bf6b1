"""The pytest helper, in a test suite of a user's."""

import shutil

import pytest
from conftest import command, example

import ipusim
from ipusim.testing import assert_cycles

SUITE = """
import pytest, ipusim

@pytest.mark.parametrize("label", ["a/b", "a:b"])
def test_step(assert_cycles, label):
    graph = ipusim.Graph()
    graph.execute([dict(tile=0, cycles={cycles})], name="work")
    assert_cycles(graph, {choices})
    assert_cycles(ipusim.run(graph, params=dict(replicas=2)), {choices})
"""


def test_a_baseline_is_blessed_kept_and_broken(pytester):
    def outcome(cycles, *flags, choices=""):
        pytester.makepyfile(test_mine=SUITE.format(cycles=cycles, choices=choices))
        return pytester.runpytest_subprocess(*flags)

    outcome(1000).stdout.fnmatch_lines(["*baseline*is missing*", "*2 failed*"])
    outcome(1000, "--ipusim-bless").assert_outcomes(passed=2)
    assert len(list(pytester.path.glob("cycles/*.cycles.json"))) == 4
    outcome(1000).assert_outcomes(passed=2)
    outcome(10010).stdout.fnmatch_lines(["*work*compute*+9,010*", "*2 failed*"])
    outcome(1010, choices="tolerance='2%'").assert_outcomes(passed=2)
    outcome(500, choices="fail_on='increase'").assert_outcomes(passed=2)


def test_program_files_share_their_baselines_with_the_command(tmp_path):
    program = shutil.copy(example("reduce"), tmp_path)
    assert_cycles(tmp_path, bless=True)
    assert "1 passed" in command("check", tmp_path)
    assert_cycles(ipusim.run(program), tmp_path / "reduce.cycles.json")
    with pytest.raises(AssertionError, match="across_tiles"):
        assert_cycles(ipusim.run(program, params={"rows": 7}), tmp_path / "reduce.cycles.json")


NAMESAKES = """
import pytest, ipusim

def costing(cycles):
    graph = ipusim.Graph()
    graph.execute([dict(tile=0, cycles=cycles)])
    return graph

@pytest.mark.parametrize("cycles", [1, 2, 3, 4], ids=["f16", "F16", "x::y", "x.y"])
def test_it(assert_cycles, cycles):
    assert_cycles(costing(cycles))

class TestGroup:
    def test_it(self, assert_cycles):
        assert_cycles(costing(5))

class Testgroup:
    def test_it(self, assert_cycles):
        assert_cycles(costing(6))
"""


def test_each_test_has_its_own_baseline_even_where_names_ignore_case(pytester):
    pytester.makepyfile(test_mine=NAMESAKES)
    pytester.runpytest_subprocess("--ipusim-bless").assert_outcomes(passed=6)
    assert len({path.name.lower() for path in pytester.path.glob("cycles/*")}) == 6
    pytester.runpytest_subprocess().assert_outcomes(passed=6)


def test_a_baseline_under_its_released_name_still_opens(pytester):
    pytester.makepyfile(test_mine=NAMESAKES)
    chosen = "test_mine.py::TestGroup"
    pytester.runpytest_subprocess(chosen, "--ipusim-bless").assert_outcomes(passed=1)
    [blessed] = pytester.path.glob("cycles/*")
    released = blessed.rename(blessed.with_name("test_mine.TestGroup.test_it.cycles.json"))
    assert released != blessed
    pytester.runpytest_subprocess(chosen).assert_outcomes(passed=1)
    pytester.makepyfile(test_mine=NAMESAKES.replace("costing(5)", "costing(50)"))
    pytester.runpytest_subprocess(chosen).stdout.fnmatch_lines(["*compute*+45*", "*1 failed*"])


def test_a_change_of_clock_fails(tmp_path):
    def at_clock(hertz):
        return ipusim.run(example("reduce"), target={"clock_hz": hertz}, timing_only=True)

    assert_cycles(at_clock(1e9), tmp_path / "run.cycles.json", bless=True)
    with pytest.raises(AssertionError, match=r"time .* \(\+100.00%\)"):
        assert_cycles(at_clock(0.5e9), tmp_path / "run.cycles.json")
