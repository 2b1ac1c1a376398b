"""Checks that includes point one way: a folder includes only from itself and from those after it.

Usage: check_includes.py FILE...
"""

import re
import sys
from pathlib import Path

# A subfolder that is not listed belongs to its parent. CONTRIBUTING.md gives each one's job.
SHARED = [
    "proto/folders",
    "proto/manifest",
    "proto/formats",
    "proto/wire",
    "proto/program",
    "proto/spec",
    "kernels/engine",
    "kernels/cuda",
    "kernels/cpu",
    "kernels/quant",
    "kernels/overlay",
    "kernels/generators",
    "kernels/stages",
    "kernels/core",
    "kernels/math",
    "kernels/lanes",
    "kernels/base",
]
CLIENT = [
    "client/cli",
    "client/verify",
    "client/disk",
    "client/python",
    "client/lib",
    "client/engine",
]
DAEMON = [
    "daemon",
    "daemon/routes",
    "daemon/share",
    "daemon/http",
    "daemon/catalogue",
    "daemon/core",
]
INCLUDE = re.compile(r'\s*#\s*include "((?:client|daemon|kernels|proto|tests|bench)/[^"]+)"')


def layer_of(path: str) -> str | None:
    for folder in Path(path).parents:
        if str(folder) in CLIENT + DAEMON + SHARED:
            return str(folder)
    return None


def faults_of(path: str) -> list[str]:
    layer = layer_of(path)
    if layer is None:
        return [f"{path}: its folder has no place in {__file__}"]
    order = (CLIENT if layer in CLIENT else DAEMON) + SHARED
    allowed = order[order.index(layer) :]
    faults = []
    for number, line in enumerate(Path(path).read_text().splitlines(), 1):
        found = INCLUDE.match(line)
        if found and layer_of(found[1]) not in allowed:
            faults.append(f"{path}:{number}: {layer} may not include {found[1]}")
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(fault for path in sys.argv[1:] for fault in faults_of(path)) or 0)
