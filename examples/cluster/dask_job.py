"""Reads a Tensorwell array with Dask, prints its statistics, and can keep a copy.

python dask_job.py http://127.0.0.1:7470/v1/zarr/shape=16384x16384,dist=normal,seed=42/tensor
"""

import argparse
from typing import Any

import dask.array
import distributed

# Dask annotates only a part of its interface.
da: Any = dask.array
Client: Any = distributed.Client

# nginx passes a request on to the next replica only until the reply has begun. If a replica dies
# in the middle of a chunk, that task fails, and Dask must run it again.
RETRIES = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url", help="of the Zarr array, ending in /tensor")
    parser.add_argument("--scheduler", help="its address; without one, a local cluster starts")
    parser.add_argument("--copy", help="write the array to this Zarr store, which workers share")
    options = parser.parse_args()

    with Client(options.scheduler) as client:
        array = da.from_zarr(options.url)
        work = [array.mean(dtype="float64"), array.std(dtype="float64")]
        if options.copy:
            work.append(array.to_zarr(options.copy, compute=False))
        mean, deviation, *_ = client.compute(work, retries=RETRIES, sync=True)
    print(f"{array.size} elements, mean {mean:.6f}, standard deviation {deviation:.6f}")


if __name__ == "__main__":
    main()
