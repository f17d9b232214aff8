"""What all benchmarks use: a terminal to time, and ways to report."""
import contextlib
import fcntl
import json
import os
import pty
import select
import statistics
import struct
import subprocess
import termios
import time
from pathlib import Path

ROWS, COLUMNS = 50, 200
FRAME_END = b"\x1b[?2026l"
IDLE_SECONDS = 10
PROJECT = Path(__file__).resolve().parents[2]
BINARY = PROJECT / "target/dist/pilothouse"


class Terminal:
    patience = 10

    def __init__(self, command, env):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
        self.began, self.received = time.perf_counter(), 0
        self.process = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=env, start_new_session=True)
        os.close(slave)

    def until(self, *texts):
        """Milliseconds from the start, or from the last key, until the texts have come in this order."""
        seen = b""
        for text in texts:
            while text not in seen:
                assert select.select([self.master], [], [], self.patience)[0], f"{text} never came"
                seen = seen[-(1 << 16):] + self.read()
            seen = seen[seen.index(text):]
        return (time.perf_counter() - self.began) * 1000

    def read(self):
        piece = os.read(self.master, 1 << 16)
        self.received += len(piece)
        if b"\x1b[c" in piece:
            os.write(self.master, b"\x1b[?62c")
        return piece

    def read_for(self, seconds):
        end, seen = time.perf_counter() + seconds, b""
        while select.select([self.master], [], [], max(0, end - time.perf_counter()))[0] and time.perf_counter() < end:
            seen = seen[-(1 << 16):] + self.read()
        return seen

    def press(self, key, *texts):
        while select.select([self.master], [], [], 0.03)[0]:
            self.read()
        return self.type(key, *texts)

    def type(self, key, *texts):
        self.began = time.perf_counter()
        os.write(self.master, key)
        return self.until(*texts)

    def close(self):
        self.process.terminate()
        self.process.wait()
        os.close(self.master)


def status(path, field):
    return next(int(line.split()[1]) for line in Path(path).read_text().splitlines() if line.startswith(field))


def wakeups(pids):
    threads = [thread / "status" for pid in pids for thread in Path(f"/proc/{pid}/task").iterdir()]
    total = 0
    for thread in threads:
        # A spare thread can retire meanwhile.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            total += status(thread, "voluntary_ctxt") + status(thread, "nonvoluntary_ctxt")
    return total


def report(what, times):
    print(f"{what:52} median {statistics.median(times):5.1f} ms   worst {max(times):5.1f} ms   of {len(times)}")


def percentiles(what, times):
    print(f"{what:52} median {statistics.median(times):5.2f} ms   p99 {statistics.quantiles(times, n=100)[98]:5.2f} ms   of {len(times)}")


def send(**message):
    """As an ACP agent."""
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def daemon_pid(run):
    return json.loads(run("daemon", "status", "--json"))["pid"]


def own_processes(home, program):
    """The session hosts of a home, or those of their descendants that run this program."""
    def words(pid):
        try:
            return Path(f"/proc/{pid}/cmdline").read_text().split("\0")
        except OSError:
            return []

    def below(pid):
        children = [int(child) for thread in Path(f"/proc/{pid}/task").iterdir() for child in (thread / "children").read_text().split()]
        return [one for child in children for one in (child, *below(child))]

    pids = [int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit()]
    hosts = [pid for pid in pids if (line := words(pid))[1:2] == ["session-host"] and line[3].startswith(str(home))]
    return hosts if program == "session-host" else [pid for host in hosts for pid in below(host) if words(pid)[:1] == [program]]


def memory(pids):
    """Resident, which counts a page once for each process that maps it, and proportional, which shares it out."""
    resident = [status(f"/proc/{pid}/status", "VmRSS") / 1024 for pid in pids]
    proportional = sum(status(f"/proc/{pid}/smaps_rollup", "Pss:") for pid in pids) / 1024
    return f"{' + '.join(f'{one:.1f}' for one in resident)} = {sum(resident):.1f} MB resident, {proportional:.1f} MB proportional"
