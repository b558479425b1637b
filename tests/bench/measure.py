"""The stopwatch, which runs inside a test host. Usage: measure.py FUNCTION JSON-ARGUMENTS"""

import fcntl
import json
import resource
import socket
import statistics
import struct
import subprocess
import sys
import time
from pathlib import Path

GET_MTU, SET_MTU = 0x8921, 0x8922
QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}


def run(command):
    done = subprocess.run(command, shell=isinstance(command, str), **QUIET)
    assert done.returncode == 0, (command, done.stderr)


def race(commands, rounds, before="true"):
    """Median milliseconds. The commands take turns, so that a slow moment of the machine hits them alike."""
    times = [[] for _ in commands]
    for _ in range(rounds):
        for command, taken in zip(commands, times, strict=True):
            run(before)
            start = time.perf_counter()
            run(command)
            taken.append((time.perf_counter() - start) * 1000)
    return [statistics.median(taken) for taken in times]


def share(command: str, first: str, last: str, rounds: int, after: str) -> tuple[float, float]:
    """Median milliseconds of the command, and of its part between the lines that start with these words."""
    wholes, parts = [], []
    for _ in range(rounds):
        start = time.perf_counter()
        with subprocess.Popen(command, shell=True, text=True, **QUIET) as process:
            said = {line.split()[0]: time.perf_counter() for line in process.stderr}
        assert process.returncode == 0, said
        wholes.append((time.perf_counter() - start) * 1000)
        parts.append((said[last] - said[first]) * 1000)
        run(after)
    return statistics.median(wholes), statistics.median(parts)


def processor_race(commands, rounds):
    """Median seconds of processor time, in the program and in the kernel. The commands take turns."""
    times = [[] for _ in commands]
    for _ in range(rounds):
        for command, taken in zip(commands, times, strict=True):
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            run(command)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            taken.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return [statistics.median(taken) for taken in times]


def drift(count, pause):
    """Milliseconds from each change of an MTU until it is back, in rising order."""
    channel, times = socket.socket(), []
    for number in range(count):
        request = struct.pack("16si20x", f"eth{number % 8 + 1}".encode(), 1500)
        start = time.perf_counter()
        fcntl.ioctl(channel, SET_MTU, request)
        while fcntl.ioctl(channel, GET_MTU, request) == request:
            assert time.perf_counter() - start < 10, "not repaired"
            time.sleep(0.0002)
        times.append((time.perf_counter() - start) * 1000)
        time.sleep(pause)
    return sorted(times)


def peak(command, codes=(0, 3), folder=None):
    """The most resident megabytes of the process itself, without its children."""
    process, most = subprocess.Popen(command, cwd=folder, **QUIET), 0
    while process.poll() is None:
        fields = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
        most = max(most, int(fields.get("VmHWM", "0").split()[0]))
        time.sleep(0.002)
    assert process.returncode in codes, process.stderr.read()
    return most * 1024 / 1e6


def cost(command: list[str], folder: Path, code: int) -> tuple[float, float]:
    """The seconds and megabytes of one run, which must end with this exit code."""
    start = time.perf_counter()
    megabytes = peak(command, (code,), folder)
    return time.perf_counter() - start, megabytes


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
