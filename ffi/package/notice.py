"""Prints the licences of the crates that smitap's binaries are built from, which ask to travel with them."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

SHIPPED = ["smitap-cli", "smitap-ffi", "smitap-annotations", "smitap-python"]
TERMS = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked", "--features=smitap-python/module"], text=True)


def main() -> None:
    packages = (f"--package={name}" for name in SHIPPED)
    tree = cargo("tree", "--edges=normal,no-proc-macro", "--prefix=none", *packages)
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    crates_by_text = defaultdict(list)
    print("smitap's binaries are built from Rust's standard library (see NOTICE-rust.html) and these crates.\n")
    for crate in json.loads(cargo("metadata", "--format-version=1"))["packages"]:
        name = f"{crate['name']} v{crate['version']}"
        if name not in linked or crate["source"] is None:
            continue
        print(f"{name}: {crate['license']}")
        folder = Path(crate["manifest_path"]).parent
        files = [file for file in sorted(folder.iterdir()) if file.is_file() and TERMS.match(file.name)]
        if not files:
            raise SystemExit(f"{name} carries no text of its licence")
        for file in files:
            crates_by_text[file.read_text(encoding="utf-8").strip()].append(name)
    for text, crates in crates_by_text.items():
        print(f"\n{'=' * 80}\n{', '.join(crates)}\n\n{text}")


if __name__ == "__main__":
    main()
