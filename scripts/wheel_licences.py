"""Copies into an unpacked wheel the licences of the conda packages whose libraries it holds.

Usage: wheel_licences.py CONDA_PREFIX UNPACKED_WHEEL
"""

import json
import re
import shutil
import sys
from pathlib import Path


def main(prefix: Path, wheel: Path) -> None:
    # auditwheel has put a hash into each name.
    wanted = {
        "lib/" + re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name)
        for library in (wheel / "tensorwell.libs").iterdir()
    }
    (metadata,) = wheel.glob("*.dist-info")
    for record in prefix.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if wanted.isdisjoint(package["files"]):
            continue
        wanted.difference_update(package["files"])
        folder = metadata / "licenses" / f"{package['name']}-{package['version']}"
        shutil.copytree(Path(package["extracted_package_dir"], "info/licenses"), folder)
    if wanted:
        sys.exit(f"wheel: these libraries are not conda-forge's: {', '.join(sorted(wanted))}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
