"""The cockpit on a home with 1,000 sessions and a million events, beside tmux."""
import json
import shutil
import sqlite3
import subprocess
import time

from tools import BINARY, FRAME_END, IDLE_SECONDS, Terminal, daemon_pid, memory, report, wakeups

SESSIONS, EVENTS_EACH = 1000, 1000
CODE = [("rs", "let ttl = config.ttl; // seconds"), ("py", "ttl = config['ttl']"), ("ts", "const ttl: number = config.ttl;")]


def bodies():
    """An endless mix of messages, commands and edits."""
    for number in range(10**9):
        call, (ending, line) = f"c{number}", CODE[number % len(CODE)]
        file = {"path": f"/srv/auth.{ending}", "status": "modified", "added": 1, "removed": 1, "diff": f"@@ -{number + 1} +{number + 1} @@\n-old\n+{line}\n"}
        yield {"type": "message", "text": f"Step {number}: the token expires **mid-test**, so `ttl` must come from the settings.\n\n- one\n- two " * 2}
        yield {"type": "tool_call", "call": call, "kind": "command", "command": f"cargo test login_{number}"}
        yield {"type": "tool_result", "call": call, "status": "ok", "exit_code": 0, "output": "test login ... ok\n" * 40}
        yield {"type": "tool_call", "call": call + "e", "kind": "edit", "files": [file]}
        yield {"type": "file_change", "call": call + "e", **file}
        yield {"type": "tool_result", "call": call + "e", "status": "ok", "output": ""}


def seed(run, database, sessions=SESSIONS):
    """Multiplies one real session, straight in the store."""
    run("run", "--agent", "script", "--sandbox", "off", "--wait", "SAY: hi")
    run("daemon", "stop")
    db = sqlite3.connect(database)
    session = json.loads(db.execute("SELECT record FROM sessions").fetchone()[0])
    db.executescript("DELETE FROM events; DELETE FROM tasks; DELETE FROM turns; DELETE FROM sessions")
    records = ((n, json.dumps({**session, "id": f"s{n}", "name": f"session-{n}"})) for n in range(1, sessions + 1))
    db.executemany("INSERT INTO sessions (id, archived, record) VALUES (?, 0, ?)", records)

    def events():
        seq = 0
        for _, body in zip(range(EVENTS_EACH), bodies()):
            for n in range(1, sessions + 1):
                seq += 1
                yield seq, n, json.dumps({"seq": seq, "at": session["created_at"], "session": f"s{n}", "by": "agent", **body})

    db.executemany("INSERT INTO events VALUES (?, ?, ?)", events())
    db.commit()
    db.close()


def first_frames(command, env, *texts, before=lambda: None):
    times = []
    for _ in range(20):
        before()
        terminal = Terminal(command, env)
        times.append(terminal.until(*texts))
        terminal.close()
    return times


def measure(home, env, run):
    seed(run, home / "data/pilothouse.db")
    listed = (b"session-1000", FRAME_END)
    report("first frame, daemon not running", first_frames([BINARY], env, *listed, before=lambda: run("daemon", "stop")))
    report("first frame", first_frames([BINARY], env, *listed))
    report("first frame with its transcript", first_frames([BINARY], env, b"mid-test", FRAME_END))

    tmux = [shutil.which("tmux"), "-f", "/dev/null", "-S", home / "tmux"]
    subprocess.run([*tmux, "new", "-d", "echo READY; cat"], env=env, check=True)
    try:
        report("tmux attach", first_frames([*tmux, "attach"], env, b"READY"))
        peer = Terminal([*tmux, "attach"], env)
        peer.until(b"READY")
        report("tmux: a typed key", [peer.press(b"x", b"x") for _ in range(200)])
        peer.close()
    finally:
        subprocess.run([*tmux, "kill-server"], env=env)

    cockpit = Terminal([BINARY], env)
    cockpit.until(b"mid-test")
    report("key: next session", [cockpit.press(b"j", FRAME_END) for _ in range(200)])
    report("key: page up, fetching older events", [cockpit.press(b"\x1b[5~", FRAME_END) for _ in range(100)])
    cockpit.press(b"i", FRAME_END)
    report("key: typing", [cockpit.press(b"x", FRAME_END) for _ in range(200)])

    pids = [daemon_pid(run), cockpit.process.pid]
    # Spare threads retire ten seconds after their last work.
    time.sleep(11)
    before = wakeups(pids)
    time.sleep(IDLE_SECONDS)
    print(f"wake-ups of daemon and cockpit in {IDLE_SECONDS} idle seconds: {wakeups(pids) - before}")
    print("memory of daemon and cockpit:", memory(pids))
    cockpit.close()
