"""lit's configuration: run `lit test`, or `ninja check-lit`, which builds the tools first."""

import os
import re
from pathlib import Path
from typing import Any

import lit.formats

config: Any = globals()["config"]
source = Path(__file__).resolve().parent
build = Path(os.environ.get("HKC_BUILD", source.parent / "build")).resolve()
cache = dict(re.findall(r"^(\w+):\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.MULTILINE))
llvm_tools = Path(cache["HKC_LLVM_CONFIG"]).resolve().parent

config.name = "hkc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".tile", ".test"]
config.excludes = ["Inputs", "fuzz", "python", "unit"]
config.test_source_root = str(source)
config.test_exec_root = str(build / "lit")
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), str(llvm_tools), os.environ["PATH"]]
)
config.substitutions += [("%root", str(source.parent)), ("%build", str(build))]
