"""The `hkc` command of an installed package: it becomes the packaged compiler."""

import os
import sys

from ._paths import ADVICE, find_native


def main() -> None:
    command = find_native("bin/hkc")
    if not command:
        sys.exit(f"hkc: error: cannot find the compiler; {ADVICE}")
    os.execv(command, [command, *sys.argv[1:]])


if __name__ == "__main__":
    main()
