"""Fails if a module imports from a later layer, or if modules import one another in a circle."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# For each crate, its top-level modules. Each may import only from those before it.
LAYERS = {
    "adapters/node/src": "limits order storage error os device source event read sample gpus".split(),
    "adapters/cli/src": (
        "deadline global help hints inherited interval progress scope sheet trace_files kernels experiment render monitor commands bin".split()
    ),
    "adapters/sim/src": [],
    "adapters/regions/src": [],
    "adapters/trace/src": [],
    "adapters/annotations/src": [],
    "core/src": [],
    "ffi/src": [],
}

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


def faults(folder: str, layers: list[str]) -> Iterator[str]:
    graph = imports(read_modules(ROOT / folder))
    for module, used in sorted(graph.items()):
        if not layers or not module:
            continue
        if module[0] not in layers:
            yield f"{folder}: {module[0]} is in no layer"
            continue
        allowed = layers[: layers.index(module[0]) + 1]
        for other in sorted(other for other in used if not other or other[0] not in allowed):
            yield f"{folder}: {'::'.join(module)} imports {'::'.join(other) or 'the crate root'}, a later layer"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"{folder}: these import in a circle: {', '.join('::'.join(module) for module in error.args[1][1:])}"


def main() -> int:
    found = [fault for folder, layers in LAYERS.items() for fault in faults(folder, layers)]
    print("\n".join(found) or "every import goes to an earlier module")
    return len(found) > 0


if __name__ == "__main__":
    sys.exit(main())
