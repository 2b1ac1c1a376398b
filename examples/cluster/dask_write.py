"""Writes a manifest's files with Dask, and then verifies them.

python dask_write.py images.json /data/images --scheduler tcp://HOST:8786

The workers need `tensorwell` on their PATH, and must share the folder. The manifest travels with
each task, and a task that is run again resumes its share.
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import distributed

# Dask annotates only a part of its interface.
Client: Any = distributed.Client

# More shares than workers even out slow ones.
SHARES = 32
RETRIES = 2


def tensorwell(share: int, manifest: str, arguments: tuple[str, ...]) -> str:
    # Dask runs a task on each of a worker's threads, so each command gets one.
    command = ["tensorwell", *arguments, f"--node={share}/{SHARES}", "--threads=1"]
    done = subprocess.run(command, input=manifest, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stdout + done.stderr)
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("manifest", type=Path, help="a JSON file")
    parser.add_argument("folder", help="its absolute path on the workers")
    parser.add_argument("--scheduler", help="its address; without one, a local cluster starts")
    options = parser.parse_args()
    manifest = options.manifest.read_text()

    with Client(options.scheduler) as client:

        def on_every_share(*arguments: str) -> list[str]:
            keys = {"manifest": manifest, "arguments": arguments, "retries": RETRIES, "pure": False}
            return list(client.gather(client.map(tensorwell, range(SHARES), **keys)))

        on_every_share("write", "-", "-o", options.folder, "--resume")
        reports = on_every_share("verify", options.folder, "--manifest", "-", "--json")
    print(sum(json.loads(report)["files"] for report in reports), "files are equal")


if __name__ == "__main__":
    main()
