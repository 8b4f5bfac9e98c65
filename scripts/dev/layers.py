"""Rejects an include that the table of layers in src/CMakeLists.txt does not allow.

Usage: layers.py SRC FILE...
"""

import re
import sys
from pathlib import Path
from typing import Iterator, Optional

LAYER = re.compile(r"^railcheck_layer\(([\w/]+)(?:\s+USES\s+([\w\s]+))?\)", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')
STARTS_THE_AGENT = Path("cli/run.cpp")


def allowed_layers(table: str) -> dict[str, set[str]]:
    """The folders that each layer may include. A layer comes after those it uses, which rules out cycles."""
    allowed: dict[str, set[str]] = {}
    folders: dict[str, str] = {}
    for folder, uses in LAYER.findall(table):
        if later := [used for used in uses.split() if used not in folders]:
            sys.exit(f"layer {folder} uses {later[0]}, which is not declared above it")
        allowed[folder] = {folder}.union(*(allowed[folders[used]] for used in uses.split()))
        folders[Path(folder).name] = folder
    return allowed


def layer_of(path: str, allowed: dict[str, set[str]]) -> Optional[str]:
    return next((folder for folder in allowed if path.startswith(f"{folder}/")), None)


def violations(file: Path, path: Path, allowed: dict[str, set[str]]) -> Iterator[str]:
    layer = layer_of(str(path), allowed)
    if layer is None:
        yield f"{file}: {path.parent}/ is not a layer"
        return
    for number, line in enumerate(file.read_text().splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        quote, header = match.groups()
        used = layer_of(header, allowed)
        if ".." in header.split("/") or (quote == '"' and used is None):
            yield f"{file}:{number}: name {header} by its path from src/"
        elif used is not None and used not in allowed[layer]:
            yield f"{file}:{number}: {layer} may not include {header}"
        elif header.startswith("target/") and not layer.startswith("target/") and path != STARTS_THE_AGENT:
            yield f"{file}:{number}: outside target/, only {STARTS_THE_AGENT} may include {header}"


def main(src: Path, files: list[Path]) -> int:
    allowed = allowed_layers((src / "CMakeLists.txt").read_text())
    found = [
        violation
        for file in files
        if src in file.parent.parents
        for violation in violations(file, file.relative_to(src), allowed)
    ]
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]]))
