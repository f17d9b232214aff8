"""A restart of the daemon under a hundred live sessions and twenty panes, and what their session hosts cost."""
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from tools import IDLE_SECONDS, daemon_pid, own_processes, report, status, wakeups

SESSIONS, WORKING, WAITING, PANES, ROUNDS = 100, 25, 25, 20, 10
# As Claude Code and Codex do, it keeps our MCP server running.
AGENT = "sleep 9999 | $0 agent-socket tools /run/pilothouse/socket | sleep 9999 & exec $0 script-agent"
CONFIG = f"""max_parallel = {SESSIONS}
[agents.script]
command = ["sh", "-c", "{AGENT}", "/run/pilothouse/pilothouse"]
"""


def pss(pids, field="Pss:"):
    return sum(status(f"/proc/{pid}/smaps_rollup", field) for pid in pids) / 1024


def instances(pids):
    links = [link for pid in pids for link in Path(f"/proc/{pid}/fd").iterdir()]
    return sum(os.readlink(link) == "anon_inode:inotify" for link in links)


def until(condition):
    while not condition():
        time.sleep(0.002)


def measure(home, env, run):
    def shown(*args):
        return json.loads(run("--json", *args))

    def heap():
        """The daemon's share of the binary falls with each host, so only its own memory is counted."""
        return pss([daemon_pid(run)], "Pss_Anon:")

    def adoptions():
        return (home / "own/data/daemon.log").read_text().count("agent adopted")

    (home / "own").mkdir()
    (home / "own/config.toml").write_text(CONFIG)
    env["HOME"], env["PILOTHOUSE_HOME"] = str(home / "user"), str(home / "own")
    (home / "user/work").mkdir(parents=True)
    os.chdir(home / "user/work")
    subprocess.run(["git", "init", "-q"], env=env, check=True)
    run("run", "--agent", "script", "--name", "first", "--wait", "SAY: hi")
    run("session", "remove", "first")
    empty = heap()
    for number in range(SESSIONS):
        run("run", "--agent", "script", "--approvals", "careful", "--wait", f"SAY: Step {number} is **done**")
    # Spare threads retire ten seconds after their last work.
    time.sleep(12)
    daemon, hosts, servers = daemon_pid(run), own_processes(home, "session-host"), own_processes(home, "/bin/cat")
    assert len(hosts) == len(servers) == SESSIONS, (len(hosts), len(servers))
    shares = [pss(hosts) / SESSIONS, pss(servers) / SESSIONS, (heap() - empty) / SESSIONS]
    print("each session: {:.2f} MB host + {:.2f} MB MCP server + {:.2f} MB in the daemon".format(*shares), f"= {sum(shares):.2f} MB")
    print(f"inotify instances of {SESSIONS} sessions: {instances([daemon, *hosts, *servers])}")
    for _ in range(PANES):
        run("pane", "open", "--", "cat")
    time.sleep(12)
    panes = set(own_processes(home, "session-host")) - set(hosts)
    everything = [daemon, *hosts, *servers, *panes]
    before = wakeups(everything)
    time.sleep(IDLE_SECONDS)
    print(f"each empty pane: {pss(panes) / PANES:.2f} MB; {wakeups(everything) - before} wake-ups of all in {IDLE_SECONDS} s")

    for number in range(WORKING + WAITING):
        run("send", f"s{number + 2}", "RUN: sleep 9999" if number < WORKING else "RUN: touch made")
    until(lambda: len(shown("approval", "list")) == WAITING)
    cards = shown("approval", "list")
    upsets = {"restart": lambda _: run("daemon", "restart"), "kill -9": lambda pid: os.kill(pid, signal.SIGKILL)}
    for name, upset in upsets.items():
        answering, following = [], []
        for _ in range(ROUNDS):
            time.sleep(1)
            daemon, adopted, began = daemon_pid(run), adoptions(), time.perf_counter()
            upset(daemon)
            assert shown("approval", "list") == cards
            answering.append((time.perf_counter() - began) * 1000)
            until(lambda adopted=adopted: adoptions() == adopted + SESSIONS)
            following.append((time.perf_counter() - began) * 1000)
        report(f"{name}, until the cards are listed", answering)
        report(f"{name}, until every agent is followed again", following)
    assert set(own_processes(home, "session-host")) == {*hosts, *panes}

    loaded = heap()
    for pane in shown("pane", "list"):
        run("pane", "close", pane["id"])
    for session in shown("session", "list"):
        run("stop", session["id"])
        run("session", "remove", session["id"])
    time.sleep(2)
    print(f"the daemon: {empty:.1f} MB empty, {loaded:.1f} MB loaded, {heap():.1f} MB once all is removed")
    full = [shown("pane", "open", "--", "sh", "-c", "seq 5000; cat")["pane"] for _ in range(100)]
    until(lambda: all(b"5000" in run("pane", "capture", pane) for pane in full))
    held = pss([daemon_pid(run), *own_processes(home, "session-host")])
    for pane in full:
        run("pane", "close", pane)
    until(lambda: not own_processes(home, "session-host"))
    time.sleep(2)
    print(f"100 panes with full history: {held:.0f} MB, and {heap():.1f} MB once they are closed")
