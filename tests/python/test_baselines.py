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
