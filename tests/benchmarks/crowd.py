"""Many sessions in one large folder, and a store after many turns."""
import json
import os
import subprocess
import time
from pathlib import Path

from tools import daemon_pid, status

SESSIONS, FILES, EDITS, TURNS = 30, 100_000, 5, 2000


def start(run, name, prompt):
    started = run("--json", "run", "--agent", "script", "--approvals", "normal", "--name", name, prompt)
    return json.loads(started)["task"]


def measure(home, env, run):
    env["HOME"] = str(home / "user")
    for number in range(FILES):
        path = home / f"user/shop/d{number // 1000}/e{number // 20 % 50}/f{number % 20}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number}\n")
    (home / "config.toml").write_text(f'sandbox = "off"\nmax_parallel = {SESSIONS}\n')
    os.chdir(home / "user/shop")
    run("wait", start(run, "first", "SAY: hi"))
    began = time.perf_counter()
    prompts = ["".join(f"WRITE: own{one}-{edit} :: x\nSLEEP: 1\n" for edit in range(EDITS)) for one in range(SESSIONS)]
    for task in [start(run, f"n{one}", prompt) for one, prompt in enumerate(prompts)]:
        run("wait", task)
    seconds, peak = time.perf_counter() - began, status(f"/proc/{daemon_pid(run)}/status", "VmHWM") / 1024
    events = run("--json", "events").count(b'"type":"file_change"')
    print(f"{SESSIONS} sessions, {EDITS} edits each, {FILES} files: {seconds:.1f} s, at most {peak:.0f} MB, {events} file events")

    small = home / "user/small"
    for number in range(200):
        path = small / f"d{number // 20}/f{number % 20}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"line {line} of {number}\n" for line in range(300)))
    os.chdir(small)
    known = set((home / "data/checkpoints").iterdir())
    run("wait", start(run, "long", "SAY: hi"))
    for turn in range(TURNS):
        run("send", "long", "--wait", f"RUN: echo {turn} >> d{turn % 10}/f{turn % 7}.py")
    (store,) = set((home / "data/checkpoints").iterdir()) - known
    size = subprocess.run(["du", "-sk", Path(store)], check=True, capture_output=True).stdout.split()[0]
    print(f"the store after {TURNS} turns: {int(size) / 1024:.1f} MB")
