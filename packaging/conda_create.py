"""Creates a conda-forge environment with py-rattler, for machines without micromamba."""

import argparse
import asyncio

import rattler


async def create(prefix: str, specs: list[str], no_deps: bool) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    if no_deps:
        names = {rattler.MatchSpec(spec).name.normalized for spec in specs}
        records = [record for record in records if record.name.normalized in names]
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix")
    parser.add_argument("--no-deps", action="store_true")
    parser.add_argument("specs", nargs="+")
    asyncio.run(create(**vars(parser.parse_args())))
