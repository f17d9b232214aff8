"""The board with 100 and with 1,000 sessions in five projects, and what it costs to keep their stages true."""
import json
import os
import sqlite3
import statistics
import subprocess
import time

from tools import BINARY, FRAME_END, IDLE_SECONDS, Terminal, daemon_pid, report, wakeups

PROJECTS = 5


def make_project(path, env):
    path.mkdir()
    (path / "list").write_text("".join(f"line {number}\n" for number in range(200)))
    for args in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run(["git", *args], cwd=path, env=env, check=True)


def start(run, project, number):
    """Each session changes a line of its own, which touches that of its neighbour."""
    prompt = f"RUN: sed -i '{number + 1}s/$/ changed/' list\nSAY: Line {number} is changed, and the tests pass."
    run("run", "--agent", "script", "--isolate", "--approvals", "trusting", "--cwd", project, "--wait", prompt)


def await_stages(run, is_right):
    """Asks for one session at a time, since a list of all would take a core from the work that it waits for."""
    for session in json.loads(run("session", "list", "--json")):
        while not is_right(session):
            time.sleep(0.1)
            session = json.loads(run("session", "show", session["id"], "--json"))


def multiply(run, database, count):
    """Adds copies of the real sessions, straight in the store. Every third has landed."""
    run("daemon", "stop")
    db = sqlite3.connect(database)
    real = [json.loads(record) for (record,) in db.execute("SELECT record FROM sessions ORDER BY id")]
    last = db.execute("SELECT max(id) FROM sessions").fetchone()[0]
    for number in range(last + 1, last + 1 + count - len(real)):
        session = {**real[number % len(real)], "id": f"s{number}", "name": f"session-{number}"}
        if number % 3 == 0:
            session["work"] = {"is_measured": True, "landed": "merge"}
        db.execute("INSERT INTO sessions (id, archived, record) VALUES (?, 0, ?)", (number, json.dumps(session)))
    db.commit()
    db.close()
    run("daemon", "start")


def drive(env, count):
    frames = []
    for _ in range(10):
        cockpit = Terminal([BINARY], env)
        frames.append(cockpit.until(b"review", FRAME_END))
        cockpit.close()
    report(f"{count} sessions: first frame", frames)
    cockpit = Terminal([BINARY], env)
    cockpit.read_for(2)
    report(f"{count} sessions: next row", [cockpit.press(key, FRAME_END) for key in [b"j"] * 50 + [b"k"] * 50])
    report(f"{count} sessions: fold and unfold", [cockpit.press(b"z", FRAME_END) for _ in range(50)])
    cockpit.press(b"/", FRAME_END)
    report(f"{count} sessions: filter", [cockpit.press(key, FRAME_END) for key in [b"s", b"\x7f"] * 25])
    cockpit.press(b"\x1b", FRAME_END)
    return cockpit


def measure_commits(home, env, run):
    """How long after a commit of the user's all sessions of the project show their conflict."""
    project = home / "busy"
    make_project(project, env)
    started = 0
    for count in (10, 100):
        for number in range(started, count):
            start(run, project, number)
        started, times = count, []
        for _ in range(3):
            await_stages(run, lambda session: session["stage"] == "to_review" and session["changes"])
            (project / "list").write_text("all is new\n")
            subprocess.run(["git", "commit", "-qam", "Rewrite"], cwd=project, env=env, check=True)
            began = time.perf_counter()
            await_stages(run, lambda session: session["stage"] == "conflict")
            times.append(time.perf_counter() - began)
            subprocess.run(["git", "reset", "-q", "--hard", "HEAD~"], cwd=project, env=env, check=True)
        print(f"{count} checkouts show their conflict after a commit in {statistics.median(times):.1f} s")
    for session in json.loads(run("session", "list", "--json")):
        run("session", "remove", session["id"])


def measure(home, env, run):
    (home / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n")
    (home / "config.toml").write_text("[attention]\naway = false\n")
    # Every start of git leaves a line.
    (home / "bin").mkdir()
    (home / "bin/git").write_text(f'#!/bin/sh\necho >> {home}/git.log\nexec /usr/bin/git "$@"\n')
    (home / "bin/git").chmod(0o755)
    measure_commits(home, env, run)
    run("daemon", "stop")

    env["PATH"] = f"{home}/bin:{env['PATH']}"
    for number in range(PROJECTS):
        make_project(home / f"project-{number}", env)
        for line in range(2):
            start(run, home / f"project-{number}", line)
    await_stages(run, lambda session: session["overlaps"])
    for count in (100, 1000):
        multiply(run, home / "data/pilothouse.db", count)
        cockpit = drive(env, count)
        if count == 100:
            cockpit.close()

    pids = [daemon_pid(run), cockpit.process.pid]
    # Spare threads retire ten seconds after their last work.
    cockpit.read_for(15)
    before = (wakeups(pids), os.path.getsize(home / "git.log"))
    time.sleep(IDLE_SECONDS)
    woken, gits = wakeups(pids) - before[0], os.path.getsize(home / "git.log") - before[1]
    print(f"in {IDLE_SECONDS} idle seconds: {woken} wake-ups, and {gits} starts of git")
    cockpit.close()
