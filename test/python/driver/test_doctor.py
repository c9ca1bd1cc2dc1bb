"""`hkc doctor`: on the simulator, on the simulator as a card, and on a card that does nothing."""

import re
from pathlib import Path

from command import BUILD, hkc, write


def test_every_check_passes_on_the_simulator():
    printed = hkc("doctor", "--device=sim:gfx942").stdout
    report = Path("hkc-doctor.txt").read_text()
    assert printed.startswith(report)
    assert len(re.findall(r"^  \w+ +right$", report, re.M)) == 9
    assert "9 passed, 0 failed. That is the simulator: no GPU was checked or timed." in report


def test_a_card_is_named_and_timed(monkeypatch):
    monkeypatch.setenv("HKC_HIP_LIBRARY", str(BUILD / "lib/libhkc-sim.so"))
    monkeypatch.setenv("HKC_SECRET", "hunter2")
    report = hkc("doctor", "--quick", "--only=rmsnorm,two_ranks", "-o", "-").stdout
    assert re.search(r"driver +HIP 6\.0, .*libhkc-sim\.so\n  hip:0 +AMD Instinct.*, gfx950", report)
    assert re.search(r"rmsnorm +right; \d+\.\d us, [\d.]+ TB/s at N=1000 T=37", report)
    assert "2 passed, 0 failed. Times are" in report
    assert "hunter2" not in report
    assert not list(Path().glob("*.txt"))


def test_wrong_results_are_reported_and_the_rest_still_runs(monkeypatch):
    monkeypatch.setenv("HKC_CUDA_LIBRARY", str(BUILD / "unit/libHkcMockGpu.so"))
    errors = hkc("doctor", "--device=cuda", "--only=transpose,softmax", "-o", "r.txt", status=1)
    report = Path("r.txt").read_text()
    assert "2 of 2 checks failed" in errors.stderr
    assert re.search(r"cuda:1 +Mock, sm_90a", report)
    assert report.count("FAILED at") == report.count("check against ref failed") == 2


def test_a_driver_that_does_not_load_is_the_report(monkeypatch):
    monkeypatch.setenv("HKC_HIP_LIBRARY", write("./damaged.so", "damaged"))
    for _ in range(2):
        hkc("doctor", "--device=hip", status=1)
    assert re.search("Nothing was checked: .*too short", Path("hkc-doctor.txt").read_text())


def test_bad_requests():
    assert "the checks are transpose, " in hkc("doctor", "--only=all", status=2).stderr
    assert "another format" in hkc("doctor", "-o", write("k.txt", "mine"), status=2).stderr
    assert Path("k.txt").read_text() == "mine"
