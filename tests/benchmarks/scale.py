"""The same work on a home of the usual size, and on one with ten times its sessions, events, queue and memory."""
import json
import os
import random
import shutil
import statistics
import subprocess
import time

from cockpit import first_frames, seed
from tools import BINARY, FRAME_END, Terminal, daemon_pid, status

SESSIONS, TASKS, ENTRIES = 100, 1000, 10_000


def timed(work, times=1):
    def once():
        began = time.perf_counter()
        work()
        return (time.perf_counter() - began) * 1000

    return statistics.median(once() for _ in range(times))


def figures(home, env, run, times):
    seed(run, home / "data/pilothouse.db", SESSIONS * times)
    found = {"indexing all events, ms": timed(lambda: run("session", "import"))}

    dice = random.Random(1)
    sentence = lambda: " ".join(f"word{int(dice.paretovariate(0.3))}" for _ in range(20))
    (home / "entries").write_text("".join(json.dumps({"text": f"{n} {sentence()}"}) + "\n" for n in range(ENTRIES * times)))
    found["importing the memory, ms"] = timed(lambda: run("memory", "import", home / "entries"))
    gate = json.loads(run("--json", "run", "--agent", "script", "--name", "gate", "RUN: touch open"))["task"]
    script = "".join(f"send session-{n % (SESSIONS * times) + 1} --after {gate} 'SAY: step {n}'\n" for n in range(TASKS * times))
    found["queueing the tasks, ms"] = timed(lambda: subprocess.run([BINARY, "exec"], input=script.encode(), env=env, check=True, capture_output=True))

    found["restarting the daemon, ms"] = timed(lambda: (run("daemon", "stop"), run("daemon", "start")), 5)
    found["the first frame, ms"] = statistics.median(first_frames([BINARY], env, b"session-", FRAME_END))
    for name, command in {
        "session list": ["session", "list"],
        "task list": ["task", "list"],
        "search": ["search", "token expires"],
        "memory search": ["memory", "search", "word1 word7 word300"],
        "a scripted turn": ["run", "--agent", "script", "--wait", "SAY: word1 word7"],
    }.items():
        found[f"{name}, ms"] = timed(lambda: run(*command), 11)
    cockpit = Terminal([BINARY], env)
    cockpit.read_for(2)
    found["a key, ms"] = statistics.median(cockpit.press(b"j", FRAME_END) for _ in range(50))
    found["resident memory, MB"] = sum(status(f"/proc/{pid}/status", "VmRSS") for pid in [daemon_pid(run), cockpit.process.pid]) / 1024
    cockpit.close()
    run("daemon", "stop")
    shutil.rmtree(home / "data")
    return found


def measure(home, env, run):
    (home / "config.toml").write_text('sandbox = "off"\n[attention]\naway = false')
    (home / "work").mkdir()
    os.chdir(home / "work")
    usual, tenfold = figures(home, env, run, 1), figures(home, env, run, 10)
    for name in usual:
        print(f"{name:32} {usual[name]:9.1f} {tenfold[name]:9.1f}   times {tenfold[name] / usual[name]:.1f}")
