"""A quick run of the random programs, and a check that the shrinker shrinks."""

import pytest

from .case import OTHER_AMD
from .catalog import LONG
from .fuzz import derived
from .fuzz.check import check, shrink
from .fuzz.statements import generate

DEVICES = ["sim:gfx942", "sim:gfx950", "sm_90a"]


@pytest.mark.parametrize("seed", range(3000 if LONG else 45))
def test_agrees_with_the_interpreter(seed):
    assert check(generate(seed), DEVICES[seed % len(DEVICES)]) is None


@pytest.mark.parametrize("target", OTHER_AMD)
@pytest.mark.parametrize("seed", range(500 if LONG else 3))
def test_the_other_chips_agree_with_the_interpreter(seed, target):
    assert check(generate(seed + 500 * OTHER_AMD.index(target)), f"sim:{target}") is None


@pytest.mark.parametrize("seed", range(2000 if LONG else 40))
def test_a_formula_and_its_gradient_agree_with_numpy(seed):
    assert not derived.check(seed, DEVICES[seed % 2] if LONG or seed < 6 else "ref")


def test_a_seed_gives_one_program():
    assert generate(7).source() == generate(7).source() != generate(8).source()


def test_shrinking_keeps_only_the_cause():
    def fails(program):
        return "cumsum" in program.source()

    programs = [program for program in map(generate, range(200)) if fails(program)]
    largest = max(programs, key=lambda program: len(program.source()))
    small = shrink(largest, fails)
    assert fails(small)
    assert len(small.source()) < len(largest.source()) / 2
