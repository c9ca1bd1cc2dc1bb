"""The tree agrees with its manual: what each folder includes, and where links lead."""

import graphlib
import re
from collections import defaultdict

from command import ROOT

SOURCES = ["dialects", "include", "lib", "runtime", "tools"]
LIBRARIES = {"llvm": "LLVM", "llvm-c": "LLVM", "mlir": "MLIR", "clang": "Clang", "lld": "Clang"}


def read_table():
    """By folder, its part's name; and by part, what it may include."""
    page = (ROOT / "docs/architecture.md").read_text()
    parts, direct = {}, {"LLVM": [], "MLIR": ["LLVM"], "Clang": ["LLVM"]}
    table = page.split("\n## Folders")[1].split("\n## ")[0]
    for folder, uses in re.findall(r"^\| `([\w/]+)` \|.*\| (.*) \|$", table, re.M):
        parts[folder] = name = folder.split("/")[-1]
        direct[name] = re.findall(r"\w+", uses.replace("nothing", ""))

    def reach(name):
        return {name}.union(*map(reach, direct[name]))  # A cycle fails here.

    return parts, {name: reach(name) for name in direct}


def part_of(path, parts):
    """A public header belongs to the folder of its name, and the C interfaces to theirs."""
    if path in {"include/hkc/runtime.h", "include/hkc/world.h"}:
        return "Bundle"
    if path == "include/hkc/compiler.h":
        return "CApi"
    if public := re.match(r"include/hkc/(?:Dialect/)?(\w+)", path):
        return public[1]
    return parts[max((folder for folder in parts if path.startswith(folder + "/")), key=len)]


def test_includes_follow_the_table():
    parts, allowed = read_table()
    faults, count = [], 0
    for path in (path for folder in SOURCES for path in (ROOT / folder).rglob("*")):
        if path.suffix not in {".cpp", ".h", ".td"}:
            continue
        own = part_of(str(path.relative_to(ROOT)), parts)
        for name in re.findall(r'^#?include ["<](.*)[">]', path.read_text(), re.M):
            if name.startswith("hkc/"):
                used = part_of("include/" + name, parts)
            elif name.startswith("../"):
                used = part_of(str((path.parent / name).resolve().relative_to(ROOT)), parts)
            else:
                used = LIBRARIES.get(name.split("/")[0], own)
            count += used != own
            # Only the toolchain's own files see Clang.
            if used not in allowed[own] or (used == "Clang" and own != "Toolchain"):
                faults.append(
                    f"{path.relative_to(ROOT)} includes {name}, but {own} may not use {used}"
                )
    assert count > 100
    assert not faults, "\n".join(faults)


def folder_of(path):
    """A public header stands with its sources."""
    folder = str(path.parent.relative_to(ROOT))
    homes = {"/Dialect/": "dialects/", "/Bundle": "runtime/Bundle", "/": "lib/"}
    for public, home in homes.items():
        folder = folder.replace(f"include/hkc{public}", home)
    return folder


def test_no_file_or_folder_includes_itself_through_others():
    files, folders = defaultdict(set), defaultdict(set)
    for path in (path for folder in SOURCES for path in (ROOT / folder).rglob("*")):
        if path.suffix not in {".cpp", ".h", ".td"}:
            continue
        for name in re.findall(r'^#?include "(.*)"', path.read_text(), re.M):
            places = (folder / name for folder in [*path.parents, ROOT / "include"])
            if used := next((place.resolve() for place in places if place.is_file()), None):
                files[path].add(used)
                folders[folder_of(path)] |= {folder_of(used)} - {folder_of(path)}
    assert "lib/Simulator/Isa" in folders["lib/Simulator/Device"]
    for graph in (files, folders):
        graphlib.TopologicalSorter(graph).prepare()  # Its error names the cycle.


def test_the_manuals_links_lead_somewhere():
    readme = ROOT / "README.md"
    for page in [readme, *(ROOT / "docs").glob("*.md")]:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
        for link in re.findall(r"\]\(([^)#:]+)[#)]", prose):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
        assert page == readme or f"(docs/{page.name})" in readme.read_text()


def test_the_commands_and_python_name_no_target():
    """They ask the tables of lib/Target and the runtime, so a new target leaves them alone."""
    parts, allowed = read_table()
    folders = [folder for folder, name in parts.items() if "Host" in allowed[name]]
    assert "lib/Driver" in folders
    for path in (path for folder in [*folders, "python"] for path in (ROOT / folder).rglob("*")):
        if path.suffix in {".cpp", ".h", ".js", ".py"}:
            assert not re.search(r'\b(gfx|sm_)[\d"]', path.read_text()), path
