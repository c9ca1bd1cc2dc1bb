"""Programs with no schedule and no split by hand. docs/benchmarks.md has the method."""

import argparse
import importlib.util
import json
import os
import re
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parents[1]
# An installed hkc comes before the checkout's.
sys.path = [str(BENCH), *sys.path[1:], str(BENCH.parent / "python")]

from threads import prepare_to_fork  # noqa: E402

prepare_to_fork()

from untuned.estimate import estimate  # noqa: E402
from untuned.table import CASES  # noqa: E402

CORES = len(os.sched_getaffinity(0))
# A set-up often waits for the card, so there are more than cores; the card's memory bounds them.
MEASURED_AT_ONCE = min(CORES * 3 // 2, 24)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 bench/untuned", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, jobs, text in [
        ("measure", MEASURED_AT_ONCE, "check on the card, and time beside the peers"),
        ("estimate", CORES, "estimate the fraction of an AMD chip's roofline"),
        ("check", CORES, "check on the simulator, at small sizes"),
    ]:
        add = commands.add_parser(name, help=text, description=text).add_argument
        if name == "estimate":
            add("chip", help="as for hkc profile")
        if name == "check":
            add("--target", choices=["gfx942", "gfx950"], default="gfx950")
        add("regex", nargs="?", default="", help="run the cases whose names match")
        add("--jobs", type=int, default=jobs, help="cases to run at once")
        add("--timeout", type=float, default=90, help="seconds for each step of a case")
        add("--json", type=Path, metavar="FILE", help="also write the figures here")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    try:
        cases = [case for case in CASES if re.search(options.regex, case.name)]
    except re.error as error:
        sys.exit(f"error: '{options.regex}' is no regular expression: {error}")
    if not cases:
        sys.exit("error: no case matches")
    limits = max(options.jobs, 1), options.timeout
    if options.command == "estimate":
        rows = estimate(cases, options.chip, *limits)
    elif not importlib.util.find_spec("torch"):
        sys.exit(f"error: '{options.command}' needs PyTorch")
    else:
        from untuned import campaign

        if options.command == "check":
            rows = campaign.check(cases, f"sim:{options.target}", *limits)
        else:
            rows = campaign.measure(cases, *limits)
    if options.json:
        options.json.write_text(json.dumps({c.name: rows[c.name] for c in cases}, indent=1))
    if failed := [case.name for case in cases if "failure" in rows[case.name]]:
        print(f"{'refused' if options.command == 'estimate' else 'failed'}: {', '.join(failed)}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
