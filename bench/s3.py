"""Small S3 objects beside nginx, and both ends of a listing of 10^9 files, as a Markdown table."""

from __future__ import annotations

import http.client
import json
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from options import benchmark_parser
from results import compare, print_comparison_heading
from servers import Daemon, serve
from serving import SMALL, nginx, requests
from timing import medians

MANIFEST = {
    "dataset": {"samples": 10**9, "per_file": 1, "format": "raw"},
    "tensors": {"x": {"shape": [SMALL]}},
}
# The requests are made beforehand, so that they cost wrk the same for both servers.
SCRIPT = """
local all, next = {}, 0
init = function()
  for k = 1, 10000 do
    local function group() return math.random(0, 999) end
    all[k] = wrk.format(nil, string.format("%s", group(), group(), group()))
  end
end
request = function()
  next = next %% #all + 1
  return all[next]
end
"""
PAGES = {
    "keys": ("", "&start-after=999/998/999.x.bin"),
    "common prefixes": ("&delimiter=/&prefix=000/", "&delimiter=/&prefix=999/"),
}


def objects(server: Daemon, peer: str, folder: Path, rounds: int) -> None:
    (folder / "ours.lua").write_text(SCRIPT % "/v1/s3/billion/%03d/%03d/%03d.x.bin")
    (folder / "theirs.lua").write_text(SCRIPT % f"/{SMALL}")
    ours, theirs = medians(
        rounds,
        partial(requests, server.url, "-s", str(folder / "ours.lua")),
        partial(requests, peer, "-s", str(folder / "theirs.lua")),
    )
    name = "4 KiB objects under `wrk -c32`"
    compare(name, ours, "nginx", theirs, "{:.2f} thousand/s", "at least", 0.7)


def page_ms(connection: http.client.HTTPConnection, query: str) -> float:
    start = time.perf_counter()
    connection.request("GET", f"/v1/s3/billion?list-type=2{query}")
    body = connection.getresponse().read()
    seconds = time.perf_counter() - start
    if b"<KeyCount>1000</KeyCount>" not in body:
        raise RuntimeError(body[:300])
    return seconds * 1e3


def pages(server: Daemon, kind: str, rounds: int) -> None:
    with closing(server.connect()) as connection:
        trials = [partial(page_ms, connection, query) for query in PAGES[kind]]
        first, last = medians(20 * rounds, *trials)
    compare(f"the last page of {kind}", last, "the first", first, "{:.2f} ms", "at most", 1.2)


def main() -> None:
    arguments = benchmark_parser(__doc__, rounds=5).parse_args()
    print_comparison_heading("request")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "billion.json").write_text(json.dumps(MANIFEST))
        with (
            serve(arguments.build, "--manifests", folder) as server,
            nginx(arguments.build, (SMALL,)) as peer,
        ):
            objects(server, peer, Path(folder), arguments.rounds)
            for kind in PAGES:
                pages(server, kind, arguments.rounds)


if __name__ == "__main__":
    main()
