"""What a running process uses, from /proc."""

import os
import re
from pathlib import Path


def _status_mib(pid: int, *fields: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    pattern = rf"^(?:{'|'.join(fields)}):\s+(\d+) kB"
    return sum(map(int, re.findall(pattern, status, re.MULTILINE))) / 1024


def memory_mib(pid: int) -> float:
    """Resident now, without the pages of programs and files."""
    return _status_mib(pid, "RssAnon", "RssShmem")


def peak_memory_mib(pid: int) -> float:
    return _status_mib(pid, "VmHWM")


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def is_sanitized(pid: int) -> bool:
    """Such a process holds freed memory back, and shadows the rest."""
    return bool(re.search(r"lib[at]san", Path(f"/proc/{pid}/maps").read_text()))
