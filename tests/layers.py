"""Fails if the files or the top-level modules of a crate import one another in a circle."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

Module = tuple[str, ...]


def expand(tree: str) -> Iterator[str]:
    """The paths of an import such as `a::{b, c::{d, e}}`."""
    innermost = re.search(r"([\w:]*)\{([^{}]*)\}", tree)
    if innermost is None:
        yield from (path.split(" as ")[0].strip() for path in tree.split(",") if path.strip())
        return
    paths = ",".join(innermost[1] + item.strip() for item in innermost[2].split(",") if item.strip())
    yield from expand(tree[: innermost.start()] + paths + tree[innermost.end() :])


def absolute(path: str, module: Module) -> Module:
    first, *rest = path.split("::")
    if first == "crate":
        return tuple(rest)
    if first == "super":
        return absolute("::".join(rest), module[:-1]) if rest else module[:-1]
    return (*module, first, *rest)


def read_modules(folder: Path) -> dict[Module, str]:
    """Each module's code, without comments and tests."""
    modules = {}
    for file in folder.rglob("*.rs"):
        parts = file.relative_to(folder).with_suffix("").parts
        code = re.split(r"^#\[cfg\(.*\btest\b.*\]\n(?:pub\S* )?mod \w+ \{", file.read_text(), flags=re.M)[0]
        if parts[-1] not in ("tests", "models") or "#[test]" not in code:
            modules[parts[:-1] if parts[-1] in ("mod", "lib", "main") else parts] = re.sub(r"//.*", "", code)
    return modules


def imports(modules: dict[Module, str]) -> dict[Module, set[Module]]:
    """For each module, those that define what it uses. A re-export leads on to the definition."""
    exported = {
        (*module, path.split("::")[-1]): absolute(path, module)
        for module, code in modules.items()
        for tree in re.findall(r"^pub\S* use ([^;]*);", code, flags=re.M)
        for path in expand(tree)
    }

    def definer(path: Module) -> Module:
        module = max((path[:n] for n in range(len(path) + 1) if path[:n] in modules), key=len)
        further = exported.get(path[: len(module) + 1])
        return definer(further) if further and further[: len(module) + 1] != path[: len(module) + 1] else module

    graph = {}
    for module, code in modules.items():
        private = re.sub(r"^ *pub\S* use [^;]*;|pub\(in [^)]*\)", "", code, flags=re.M)
        trees = re.findall(r"(?<![$\w])(?:crate|super)::[\w:]*(?:\{[^;]*\}(?=;))?", private)
        graph[module] = {definer(absolute(path, module)) for tree in trees for path in expand(tree)} - {module}
    return graph


def circle(graph: dict[Module, set[Module]]) -> str | None:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return ", ".join("::".join(module) for module in error.args[1][1:])
    return None


def faults(folder: Path) -> Iterator[str]:
    files = imports(read_modules(folder))
    layers: dict[Module, set[Module]] = {}
    for module, used in files.items():
        layers.setdefault(module[:1], set()).update({other[:1] for other in used} - {module[:1]})
    for found in filter(None, map(circle, (files, layers))):
        yield f"{folder.relative_to(ROOT)}: these import in a circle: {found}"


def main() -> int:
    folders = [*ROOT.glob("adapters/*/src"), ROOT / "core/src", ROOT / "ffi/src"]
    found = [fault for folder in folders for fault in faults(folder)]
    print("\n".join(found) or "all imports point one way")
    return len(found) > 0


if __name__ == "__main__":
    sys.exit(main())
