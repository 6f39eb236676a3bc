"""Install one conda-forge package: `python -m shim.sandbox.fetch PACKAGE PREFIX`.

It is a process of its own because rattler's threads can crash an interpreter that is shutting down.
Progress goes to standard error, and the cause of a failure to standard output.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(package: str, prefix: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [package],
        gateway=rattler.Gateway(cache_dir=prefix.parent / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=True)


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2])))
    except BaseException as error:  # rattler's errors share no base class
        print(error, flush=True)
        os._exit(1)
    os._exit(0)
