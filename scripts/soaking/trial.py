"""One run, from the hub's start to the mount's end."""

import contextlib
import random
import subprocess
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from harness import usage
from hub import Hub, Store

from .crowd import Crowd
from .daemon import Daemon
from .loader import HANG_SECONDS
from .source import VARIANT_BYTES, Source

KILLING_SHARE = 0.75
SAMPLES = 40
IDLE_KILLS = 21


@dataclass
class Plan:
    seconds: int = 600
    loaders: int = 64
    containers: int = 16
    kills: int = 1000
    reloads: int = 10
    seed: int = 1

    @property
    def cache_bytes(self) -> int:
        """Just enough: each loader holds one variant, which cannot be evicted."""
        return (self.loaders + 2) * VARIANT_BYTES


@dataclass
class Record:
    outcomes: list[str] = field(default_factory=list)  # as loader.py prints them
    pauses: list[float] = field(default_factory=list)
    idle_pauses: list[float] = field(default_factory=list)
    samples: list[dict[str, float]] = field(default_factory=list)
    sample_times: list[float] = field(default_factory=list)
    sanitized: bool = False
    reloads: int = 0
    downloads: int = 0
    spoiled_replies: int = 0
    log: str = ""


def _schedule(plan: Plan) -> list[tuple[float, str]]:
    dice = random.Random(plan.seed)
    events = [(plan.seconds * (n + 1) / SAMPLES, "sample") for n in range(SAMPLES)]
    events += [(float(second), "move") for second in range(plan.seconds)]
    for name in ["kill"] * plan.kills + ["reload"] * plan.reloads:
        events.append((dice.uniform(0, plan.seconds * KILLING_SHARE), name))
    return sorted(events)


def _disturb(plan: Plan, source: Source, daemon: Daemon, record: Record) -> None:
    start = time.monotonic()
    for due, event in _schedule(plan):
        time.sleep(max(0, start + due - time.monotonic()))
        if event == "kill":
            record.pauses.append(daemon.kill_worker())
        elif event == "move":
            source.move_a_branch()
        elif event == "sample":
            record.samples.append(daemon.measure())
            record.sample_times.append(time.monotonic() - start)
        elif failure := daemon.reload():
            record.outcomes.append(f"error {failure}")
        else:
            record.reloads += 1


def _soak(
    plan: Plan, source: Source, daemon: Daemon, crowd: Crowd, record: Record
) -> None:
    daemon.wait_until_ready()
    record.sanitized = usage.is_sanitized(daemon.status()["pid"])
    for number in range(plan.loaders):
        crowd.add(f"{plan.seed}-{number}", in_container=number < plan.containers)
    try:
        _disturb(plan, source, daemon, record)
    finally:
        record.outcomes += crowd.finish()
    record.idle_pauses = [daemon.kill_worker() for _ in range(IDLE_KILLS)]
    if code := daemon.stop():
        record.outcomes.append(f"error the mount ended with {code}")


def run_trial(plan: Plan, folder: Path) -> Record:
    record = Record()
    with contextlib.ExitStack() as stack:
        hub = stack.enter_context(Hub(Store(folder / "hub")))
        source = Source(hub, folder, 2 * plan.loaders + 4, plan.seed)
        source.write_catalog(folder / "catalog.json")
        daemon = Daemon(folder, hub.url, f"cache_max={plan.cache_bytes},refresh=5")
        stack.callback(daemon.abort)
        crowd = Crowd(daemon.root, folder / "catalog.json")
        stack.callback(crowd.kill)

        def give_up() -> None:
            record.outcomes.append("hang the run did not end in time")
            daemon.abort()

        watchdog = threading.Timer(plan.seconds + 2 * HANG_SECONDS, give_up)
        watchdog.start()
        stack.callback(watchdog.cancel)
        try:
            _soak(plan, source, daemon, crowd, record)
        except (OSError, subprocess.TimeoutExpired) as error:
            record.outcomes.append(f"error the mount failed: {error}")
        record.downloads = len(hub.log.downloads(r"\.so$"))
        record.spoiled_replies = source.spoiled_replies()
        record.log = daemon.log.read_text(errors="replace")
    return record
