"""A cockpit on a host with 1,000 sessions, through a real sshd and a slow link, beside tmux in an ssh login."""
import getpass
import json
import os
import queue
import random
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

import cockpit
from panes import sign
from tools import BINARY, FRAME_END, IDLE_SECONDS, Terminal, report, send

BYTES_A_SECOND = 256_000 // 8
SEGMENT, SEGMENT_HEADERS = 1448, 52
STARTS, APPROVALS = 10, 20


class Relay:
    """Delays each way by half a round trip, and buffers without limit, as a poor router does."""

    def __init__(self, port):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.round_trip, self.is_dead, self.carried = 0, False, {"up": 0, "down": 0}
        threading.Thread(target=self.accept, args=[port], daemon=True).start()

    def accept(self, port):
        while True:
            near, _ = self.listener.accept()
            # TCP's own handshake.
            time.sleep(self.round_trip)
            far = socket.create_connection(("127.0.0.1", port))
            for source, sink, way in [(near, far, "up"), (far, near, "down")]:
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                line = queue.SimpleQueue()
                threading.Thread(target=self.take, args=[source, line], daemon=True).start()
                threading.Thread(target=self.deliver, args=[line, sink, way], daemon=True).start()

    def take(self, source, line):
        free_at, piece = 0, True
        while piece:
            try:
                piece = source.recv(SEGMENT)
            except OSError:
                piece = b""
            free_at = max(free_at, time.perf_counter()) + (len(piece) + SEGMENT_HEADERS) / BYTES_A_SECOND
            line.put((free_at + self.round_trip / 2, piece))

    def deliver(self, line, sink, way):
        try:
            while (next_one := line.get())[1]:
                time.sleep(max(0, next_one[0] - time.perf_counter()))
                if not self.is_dead:
                    self.carried[way] += len(next_one[1])
                    sink.sendall(next_one[1])
            sink.shutdown(socket.SHUT_RDWR)
        except OSError:
            pass


def start_sshd(home, env):
    """Gives it, the relay before it, and the variables of a laptop whose ssh knows that as `box`."""
    near = home / "laptop"
    (near / "bin").mkdir(parents=True)
    for key in ("key", "host_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (home / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {home}/host_key\nAuthorizedKeysFile {home}/key.pub\nPidFile none\nStrictModes no\nUsePAM no\n"
        f"PermitUserRC no\nSetEnv SHELL=/bin/sh {' '.join(f'{name}={value}' for name, value in env.items())}\n")
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    sshd = subprocess.Popen(["/usr/sbin/sshd", "-D", "-e", "-o", "LogLevel=QUIET", "-f", home / "sshd_config"], env={})
    while socket.socket().connect_ex(("127.0.0.1", port)):
        assert sshd.poll() is None, "sshd has ended"
    relay = Relay(port)
    port = relay.listener.getsockname()[1]
    (near / "known_hosts").write_text(f"[127.0.0.1]:{port} {(home / 'host_key.pub').read_text()}")
    (near / "config").write_text(f"HostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nIdentityFile {home}/key\nIdentitiesOnly yes\nUserKnownHostsFile {near}/known_hosts\n")
    (near / "bin/ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {near}/config "$@"\n')
    (near / "bin/ssh").chmod(0o755)
    (near / "hosts.toml").write_text(f'[hosts.box]\nprogram = "{BINARY}"\n')
    return sshd, relay, {**env, "HOME": str(near), "PILOTHOUSE_HOME": str(near), "PATH": f"{near}/bin:{env['PATH']}"}


def vary_sessions(database):
    """So that they compress no better than real ones."""
    pick, db = random.Random(1), sqlite3.connect(database)
    word = lambda: "".join(pick.choices("etaoinshrdlucm", k=pick.randint(4, 9)))
    folders = [f"/srv/{word()}/{word()}" for _ in range(30)]
    for number, record in db.execute("SELECT id, record FROM sessions").fetchall():
        session, folder = json.loads(record), pick.choice(folders)
        at = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(1.78e9 + 999 * number)) + f".{pick.randrange(10**9):09}Z"
        session |= {field: at for field in session if field.endswith("_at")}
        session |= {"name": f"{word()}-{word()}-job{number}", "cwd": folder, "workspace": folder, "thread": str(uuid.UUID(int=pick.getrandbits(128)))}
        session["usage"] = {field: pick.randrange(10**6) if field.endswith("tokens") else old for field, old in session["usage"].items()}
        db.execute("UPDATE sessions SET record = ? WHERE id = ?", (json.dumps(session), number))
    db.commit()
    db.close()


def asking_agent():
    """Asks once for each prompt, and notes when it did and when the answer came."""
    for line in sys.stdin:
        request = json.loads(line)
        if request["method"] == "session/prompt":
            call = {"toolCallId": str(uuid.uuid4()), "kind": "execute", "title": "git reset --hard"}
            asked = time.perf_counter()
            send(id=0, method="session/request_permission", params={"sessionId": "a", "toolCall": call, "options": [{"optionId": "y", "name": "y", "kind": "allow_once"}]})
            sys.stdin.readline()
            Path("times").write_text(json.dumps([asked, time.perf_counter()]))
        send(id=request["id"], result={"protocolVersion": 1, "sessionId": "a", "stopReason": "end_turn"})


def measure_starts(laptop, tmux):
    moments = {"ssh box true": [], "the list of sessions": [], "the selected transcript too": [], "tmux attach": []}
    for _ in range(STARTS):
        began = time.perf_counter()
        subprocess.run(["ssh", "box", "true"], env=laptop, check=True, stdin=subprocess.DEVNULL)
        moments["ssh box true"].append((time.perf_counter() - began) * 1000)
        own = Terminal([BINARY, "--host", "box"], laptop)
        moments["the list of sessions"].append(own.until(b"job1000"))
        moments["the selected transcript too"].append(own.until(b"mid-test"))
        own.close()
        peer = Terminal(["ssh", "-t", "box", *tmux, "attach"], laptop)
        moments["tmux attach"].append(peer.until("⏵".encode()))
        peer.close()
    for what, times in moments.items():
        report(f"connecting: {what}", times)


def measure_quiet(laptop, relay):
    def traffic(what):
        before = dict(relay.carried)
        own.read_for(IDLE_SECONDS)
        print(f"{what:52}", *(f"{way} {(relay.carried[way] - before[way]) / IDLE_SECONDS:.0f} B/s  " for way in before))

    own = Terminal([BINARY, "--host", "box"], laptop)
    own.until(b"job1000")
    # Drawn afresh, since a frame sends only the cells that have changed.
    while b"1000 of 1000" not in own.read_for(0.2):
        assert time.perf_counter() - own.began < 30, "the last session never came"
        os.write(own.master, b"G\x0c")
    report("until the last of the sessions can be reached", [(time.perf_counter() - own.began) * 1000])
    own.read_for(2)
    traffic("idle, while a pane floods out of sight")
    own.press(b"i", FRAME_END)
    report("key: typing", [own.press(b"x", FRAME_END) for _ in range(100)])
    relay.is_dead = True
    report("until a dead link is shown", [own.type(b"", b"offline")])
    relay.is_dead = False
    own.close()


def measure_flood(laptop, relay, run):
    own = Terminal([BINARY, "--host", "box"], laptop)
    own.until(b"job1000")
    own.type(b"5", "⏵".encode())
    own.read_for(5)
    shown, heard, began, before = [], [], time.perf_counter(), relay.carried["down"]
    for _ in range(APPROVALS):
        task = json.loads(run("--json", "send", "asker", "go"))["task"]
        own.until("▲1".encode())
        seen = time.perf_counter()
        os.write(own.master, b"\x02a")
        # A card takes no key at once.
        own.read_for(0.6)
        pressed = time.perf_counter()
        os.write(own.master, b"y")
        own.read_for(2)
        run("wait", task, "--timeout", "10")
        asked, answered = json.loads(Path("times").read_text())
        shown.append((seen - asked) * 1000)
        heard.append((answered - pressed) * 1000)
    print(f"the flood takes {(relay.carried['down'] - before) / (time.perf_counter() - began) / 1000:.1f} kB/s of {BYTES_A_SECOND / 1000}")
    report("flood: from the agent's request to the screen", shown)
    report("flood: from the key to the agent", heard)
    report("flood: both together", [one + other for one, other in zip(shown, heard)])
    run("pane", "focus", "p1")
    own.read_for(2)
    report("flood: echo in the pane beside it", [own.type(bytes([key]), sign([key])) for key in b"abcdefghijklmnopqrst"])
    own.close()


def measure_peer_flood(laptop, tmux):
    peer = Terminal(["ssh", "-t", "box", *tmux, "attach"], laptop)
    peer.read_for(7)
    peer.patience = 120
    report("flood: the same echo in tmux", [peer.type(b"a", sign(b"a"))])
    peer.close()


def measure(home, env, run):
    cockpit.seed(run, home / "data/pilothouse.db")
    vary_sessions(home / "data/pilothouse.db")
    # The system's profile would bring the machine's own agents onto the PATH.
    (home / ".profile").write_text(f"PATH={env['PATH']}\n")
    (home / "config.toml").write_text(f'sandbox = "off"\n[agents.asking]\ndriver = "acp"\ncommand = {json.dumps([sys.executable, __file__])}')
    (home / "work").mkdir()
    os.chdir(home / "work")
    echo = [sys.executable, str(Path(__file__).with_name("panes.py")), "/dev/null"]
    flood = ["sh", "-c", "base64 -w 99 /dev/urandom"]
    tmux = [shutil.which("tmux"), "-u", "-f", "/dev/null", "-S", str(home / "tmux")]
    sshd, relay, laptop = start_sshd(home, env)
    subprocess.run([*tmux, "new", "-d", *echo], env=env, check=True)
    try:
        run("pane", "open", "--", *echo)
        for relay.round_trip in (0.3, 0.15):
            print(f"with a round trip of {relay.round_trip * 1000:.0f} ms")
            measure_starts(laptop, tmux)
        run("pane", "open", "--split", "right", "--no-focus", "--", *flood)
        measure_quiet(laptop, relay)
        task = json.loads(run("--json", "run", "--agent", "asking", "--name", "asker", "go"))["task"]
        while not (waiting := json.loads(run("--json", "approval", "list"))):
            time.sleep(0.05)
        run("approve", waiting[0]["id"])
        run("wait", task)
        run("pane", "open", "--split", "down", "--session", "asker")
        measure_flood(laptop, relay, run)
        run("daemon", "stop")
        subprocess.run([*tmux, "split-window", "-d", "-h", *flood], env=env, check=True)
        measure_peer_flood(laptop, tmux)
    finally:
        subprocess.run([*tmux, "kill-server"], env=env)
        sshd.terminate()


if __name__ == "__main__":
    asking_agent()
