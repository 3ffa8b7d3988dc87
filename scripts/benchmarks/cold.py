"""The rows that start from an empty cache, over each transport."""

import random
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness.publisher import CPU, Kernel

from .figures import Contender, Figure, Sample, Target, interleave
from .front import Front, round_trips
from .lab import MIB, Lab

DELAY_SECONDS = 0.04
CAP_BYTES_PER_SECOND = 25_000_000
CURL_CONNECTIONS = 48


def _traffic(front: Front) -> dict[str, float]:
    log = front.take_log()
    return {
        "requests": len(log),
        "round trips": round_trips(log, DELAY_SECONDS),
        "files": len({exchange.target for exchange in log if exchange.is_content}),
    }


def _load(
    lab: Lab,
    front: Front,
    kernel: Kernel,
    verb: str = "dlopen",
    paths: Sequence[str] = ("kernel.so",),
    cache: Path | None = None,
) -> Sample:
    with lab.mount(front, cache) as mount:
        seconds = lab.probe(verb, *(mount.root / kernel.ref / path for path in paths))
        return {"time": seconds, "memory": mount.memory("VmHWM")} | _traffic(front)


def _get_kernel(lab: Lab, front: Front, kernel: Kernel) -> Sample:
    with lab.scratch() as cache:
        return {"time": lab.get_kernel(front, kernel, cache)} | _traffic(front)


def _curl(lab: Lab, front: Front, kernel: Kernel, paths: Sequence[str]) -> Sample:
    base = f"{front.url}/kernels/{kernel.id}/resolve/{kernel.commit}/build/{CPU}"
    with lab.scratch() as folder:
        (folder / "list").write_text(
            "".join(
                f'url = "{base}/{path}"\noutput = "{folder}/{number}"\n'
                for number, path in enumerate(paths)
            )
        )
        parallel = ["-Z", "--parallel-max", str(CURL_CONNECTIONS)] * (len(paths) > 1)
        seconds = lab.time("curl", "-fsSL", *parallel, "-K", folder / "list")
    front.take_log()
    return {"time": seconds}


def _race(
    lab: Lab,
    front: Front,
    kernel: Kernel,
    rounds: int,
    ours: Contender | None = None,
    **others: Contender,
) -> dict[str, dict[str, float]]:
    ours = ours or partial(_load, lab, front, kernel)
    # Unmeasured, so that nginx has the hub's replies.
    ours()
    upstream = lab.unless_alone(partial(_get_kernel, lab, front, kernel))
    return interleave({"kernelsfs": ours, "upstream": upstream, **others}, rounds)


def _six_files(lab: Lab) -> dict[str, bytes]:
    return lab.build(files={"layers.py": b"LAYERS = ()\n"})


def small(lab: Lab) -> Iterator[Figure]:
    """cold, 6 files, 40 ms per request"""
    kernel = lab.publisher.publish(_six_files(lab))
    for front in lab.fronts(DELAY_SECONDS):
        got = _race(lab, front, kernel, 5)
        yield Figure("Cold, 6 files, 40 ms", front.name, "s", got["time"])
        work = "Cold, 6 files: round trips"
        yield Figure(work, front.name, "count", got["round trips"], Target(5))


def many(lab: Lab) -> Iterator[Figure]:
    """cold, 1,440 small files read one by one, 40 ms per request"""
    files = {
        f"include/{number % 30}/{number}.h": b"// %d\n" % number * 500
        for number in range(1435)
    }
    kernel = lab.publisher.publish(lab.build(files=files))
    # In no order that a prefetcher could guess.
    paths = list(kernel.variant_files())
    random.Random(0).shuffle(paths)
    for front in lab.fronts(DELAY_SECONDS):
        ours = partial(_load, lab, front, kernel, "read", paths)
        curl = partial(_curl, lab, front, kernel, paths)
        yield Figure(
            "Cold, 1,440 files, 40 ms",
            front.name,
            "s",
            _race(lab, front, kernel, 3, ours, limit=curl)["time"],
            Target(8, "upstream", faster=True),
            limit_name=f"curl, {CURL_CONNECTIONS} at once",
        )


def capped(lab: Lab) -> Iterator[Figure]:
    """cold, 400 MiB at 25 MB/s per connection, 40 ms per request"""
    kernel = lab.publisher.publish(lab.build(400 * MIB))
    for front in lab.fronts(DELAY_SECONDS, CAP_BYTES_PER_SECOND):
        curl = partial(_curl, lab, front, kernel, [kernel.library_path()])
        yield Figure(
            "Cold, 400 MiB, 25 MB/s each",
            front.name,
            "s",
            _race(lab, front, kernel, 3, limit=curl)["time"],
            Target(8, "limit", faster=True),
            limit_name="curl, 1 connection",
        )


def uncapped(lab: Lab) -> Iterator[Figure]:
    """cold, 1 GiB with no cap, and the daemon's memory meanwhile"""
    kernel = lab.publisher.publish(lab.build(1024 * MIB))
    blob = max(lab.store.blob("0").parent.iterdir(), key=lambda p: p.stat().st_size)

    def sha256() -> Sample:
        return {"time": lab.time("openssl", "dgst", "-sha256", blob)}

    for front in lab.fronts():
        curl = partial(_curl, lab, front, kernel, [kernel.library_path()])
        got = _race(lab, front, kernel, 3, curl=curl, sha256=sha256)
        times = got["time"]
        slower = max("curl", "sha256", key=times.__getitem__)
        yield Figure(
            "Cold, 1 GiB, no cap",
            front.name,
            "s",
            times | {"limit": times[slower]},
            Target(1.3, "limit"),
            limit_name=slower,
        )
        work = "Memory while fetching 1 GiB"
        yield Figure(work, front.name, "MB", got["memory"], Target(100e6))


def commit(lab: Lab) -> Iterator[Figure]:
    """a new commit with one file changed"""
    files = {"layers.py": b"LAYERS = ()\n"}
    old = lab.publisher.publish(lab.build(files=files))
    new = lab.publisher.publish(lab.build(files={"layers.py": b"\n"}), branch="v2")
    changed = sum(new.files[path] != old.files[path] for path in new.files)

    def second(front: Front, load: Callable[[Kernel, Path], object]) -> Sample:
        with lab.scratch() as cache:
            load(old, cache)
            front.take_log()
            load(new, cache)
            return _traffic(front)

    def read(front: Front, kernel: Kernel, cache: Path) -> None:
        with lab.mount(front, cache) as mount:
            folder = mount.root / kernel.ref
            lab.probe("read", *(folder / path for path in kernel.variant_files()))

    for front in lab.fronts():
        ours = partial(second, front, partial(read, front))
        upstream = partial(second, front, partial(lab.get_kernel, front))
        got = interleave({"kernelsfs": ours, "upstream": lab.unless_alone(upstream)}, 1)
        yield Figure(
            "New commit: files fetched",
            front.name,
            "count",
            got["files"] | {"limit": changed},
            Target(1, "limit"),
            limit_name="it and its metadata",
        )


def entries(lab: Lab) -> Iterator[Figure]:
    """a repository with 25,000 entries"""
    others = {
        f"build/torch2{variant}-cu128-x86_64-linux/{number}.py": b"\n"
        for variant in range(25)
        for number in range(1000)
    }
    little = lab.publisher.publish(_six_files(lab), repo="acme/little")
    large = lab.publisher.publish(_six_files(lab), others)
    for front in lab.fronts():
        limit = partial(_load, lab, front, little)
        yield Figure(
            "25,000 entries: requests",
            front.name,
            "count",
            _race(lab, front, large, 1, limit=limit)["requests"],
            Target(1, "limit"),
            limit_name="6 files",
        )


def crowd(lab: Lab) -> Iterator[Figure]:
    """64 processes load one cold kernel (8 for upstream)"""
    kernel = lab.publisher.publish(_six_files(lab))

    def together(front: Front, count: int, load: Callable[[], float]) -> Sample:
        with ThreadPoolExecutor(count) as pool:
            for future in [pool.submit(load) for _ in range(count)]:
                future.result()
        return _traffic(front)

    def ours(front: Front, count: int) -> Sample:
        with lab.mount(front) as mount:
            library = mount.root / kernel.ref / "kernel.so"
            return together(front, count, partial(lab.probe, "dlopen", library))

    def upstream(front: Front) -> Sample:
        with lab.scratch() as cache:
            return together(front, 8, partial(lab.get_kernel, front, kernel, cache))

    for front in lab.fronts(DELAY_SECONDS):
        contenders = {
            "kernelsfs": partial(ours, front, 64),
            "upstream": lab.unless_alone(partial(upstream, front)),
            "limit": partial(ours, front, 1),
        }
        yield Figure(
            "64 processes: requests",
            front.name,
            "count",
            interleave(contenders, 1)["requests"],
            Target(1, "limit"),
            limit_name="1 process",
        )
