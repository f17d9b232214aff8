"""The Queue view with 10,000 tasks in chains, and a daemon that waits for a schedule, beside `less` on as many lines."""
import json
import os
import subprocess
import time
from datetime import datetime

from tools import BINARY, FRAME_END, Terminal, daemon_pid, memory, report, wakeups

TASKS, SESSIONS, WAIT_SECONDS = 10_000, 100, 45


def fill(env, run):
    """All behind one task that waits for an answer, each after the one before."""
    run("run", "--agent", "script", "--name", "gate", "RUN: touch open")
    new = [f"run --agent script --name job{n} --after t{n} 'SAY: step {n}'" for n in range(1, SESSIONS + 1)]
    more = [f"send job{n % SESSIONS + 1} --after t{n} 'SAY: step {n}'" for n in range(SESSIONS + 1, TASKS + 1)]
    began = time.perf_counter()
    subprocess.run([BINARY, "exec"], input="\n".join(new + more).encode(), env=env, check=True, capture_output=True)
    print(f"queueing {TASKS} tasks, one command each: {time.perf_counter() - began:.1f} s")


def measure_keys(env, run):
    cockpit = Terminal([BINARY], env)
    report("first frame", [cockpit.until(b"job", FRAME_END)])
    report("key: next session", [cockpit.press(b"j", FRAME_END) for _ in range(50)])
    cockpit.press(b"3", FRAME_END)
    report("key: next task, at the top", [cockpit.press(b"j", FRAME_END) for _ in range(200)])
    cockpit.press(b"G", FRAME_END)
    report("key: previous task, at the end", [cockpit.press(b"k", FRAME_END) for _ in range(200)])
    began = time.perf_counter()
    run("task", "cancel", "t1")
    report("holding the whole chain", [(time.perf_counter() - began) * 1000])
    cockpit.read_for(2)
    report("key: previous task, when all are held", [cockpit.press(b"k", FRAME_END) for _ in range(200)])
    return cockpit


def measure_peer(home, env, run):
    (home / "list").write_bytes(run("task", "list"))
    peer = Terminal(["less", str(home / "list")], env)
    peer.until(b"step")
    report("less: next line", [peer.press(b"j", b"step") for _ in range(200)])
    peer.close()


def measure_waiting(run, cockpit):
    pids = [daemon_pid(run), cockpit.process.pid]
    run("budget", "set", "--day", "--cost", "5")
    run("schedule", "add", "--agent", "script", "--cron", "0 0 29 2 *", "SAY: later")
    added = json.loads(run("--json", "schedule", "add", "--agent", "script", "--at", f"{WAIT_SECONDS}s", "SAY: now"))
    due = datetime.fromisoformat(added["next_at"][:23] + "+00:00").timestamp()
    # Spare threads retire ten seconds after their last work.
    cockpit.read_for(12)
    before, span = wakeups(pids), due - time.time() - 0.5
    time.sleep(span)
    print(f"wake-ups of daemon and cockpit in the last {span:.0f} seconds before a schedule's time: {wakeups(pids) - before}")
    print("memory of daemon and cockpit:", memory(pids))
    cockpit.read_for(3)
    task = json.loads(run("--json", "schedule", "show", added["schedule"]))["last_run"]["task"]
    queued = json.loads(run("--json", "task", "show", task))["created_at"]
    report("from its time to its task", [(datetime.fromisoformat(queued[:23] + "+00:00").timestamp() - due) * 1000])


def measure(home, env, run):
    (home / "config.toml").write_text('sandbox = "off"\n[attention]\naway = false')
    (home / "work").mkdir()
    os.chdir(home / "work")
    fill(env, run)
    cockpit = measure_keys(env, run)
    measure_peer(home, env, run)
    measure_waiting(run, cockpit)
    cockpit.close()
