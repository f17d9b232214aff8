"""Terminals in panes, beside tmux and cmux."""
import contextlib
import json
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tty
from pathlib import Path

from tools import BINARY, IDLE_SECONDS, PROJECT, Terminal, daemon_pid, memory, own_processes, percentiles, report, wakeups


def echoing_program(text):
    """Answers each key with a sign that no flood holds, and a digit with the whole text."""
    tty.setcbreak(0)
    os.write(1, "⏵".encode())
    while key := os.read(0, 1):
        if key.isdigit():
            subprocess.run(["cat", text])
        os.write(1, b"\r" + sign(key))


def sign(key):
    return chr(0x2800 + key[0]).encode()


def cmux(home, env):
    """How to start, split, find and end it. It has no network, and its panes run `$SHELL`, which here runs the next command."""
    folder = PROJECT / "target/cmux"
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--target", folder, "cmux==0.13.4"], check=True)
    binary, shell = folder / "cmux_tui/bin/cmux-tui", home / "shell"
    own = ["unshare", "--net", "--map-root-user", "env", f"SHELL={shell}", binary, "--socket", home / "cmux.sock"]

    def ask(*args):
        return subprocess.run([*own, "--json", *args], env=env, check=True, capture_output=True).stdout

    def start(command):
        (home / "next").write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n")
        (home / "next").chmod(0o755)
        (home / "next").replace(shell)
        return [*own, "--state", tempfile.mkdtemp(dir=home)]

    def split(command):
        start(command)
        panes = json.loads(ask("pane", "list"))
        # Each round halves all the panes that there are.
        count = len(panes).bit_length() - 1
        ask("pane", panes[len(panes) - (1 << count)]["id"], "split", ["--down", "--right"][count % 2])
        ask("pane", panes[0]["id"], "focus")

    def processes():
        def is_own(entry):
            with contextlib.suppress(OSError):
                return (entry / "exe").readlink() == binary

        return [int(entry.name) for entry in Path("/proc").glob("[0-9]*") if is_own(entry)]

    def end():
        for pid in processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    return start, split, processes, end


def measure(home, env, run):
    pick, text = random.Random(1), home / "text"
    text.write_text("".join("".join(pick.choices("etaoinshrdlu  ", k=79)) + "\n" for _ in range(625)) * 1000)
    echo, tmux = [sys.executable, __file__, str(text)], [shutil.which("tmux"), "-u", "-f", "/dev/null", "-S", str(home / "tmux")]

    def peer(*args):
        return subprocess.run([*tmux, *args], env=env, check=True, capture_output=True).stdout

    def own_split(command):
        run("pane", "open", "--split", "down", "--no-focus", "--", *command)
        run("pane", "layout", json.loads(run("--json", "pane", "list"))[0]["id"], "tiled")

    def own_end():
        run("pane", "close", "--window", json.loads(run("--json", "pane", "list"))[0]["id"])
        run("daemon", "stop")

    rivals = {
        "Pilothouse": (lambda command: [BINARY, "pane", "open", "--attach", "--", *command], own_split, lambda: [daemon_pid(run), *own_processes(home, "session-host")], own_end),
        "tmux": (lambda command: [*tmux, "new", *command], lambda command: peer("split-window", "-d", *command, ";", "select-layout", "tiled"), lambda: [int(peer("display", "-p", "#{pid}"))], lambda: peer("kill-server")),
        "cmux": cmux(home, env),
    }
    for name, (start, split, servers, end) in rivals.items():
        cold = []
        for _ in range(20):
            terminal = Terminal(start(["sh", "-c", "printf '\\342\\217\\265'; exec cat"]), env)
            cold.append(terminal.until("⏵".encode()))
            terminal.close()
            end()
            time.sleep(0.2)
        report(f"{name}: a cold start to a pane's output", cold)
        for scene in ("alone", "beside a flood", "among 16 panes"):
            terminal = Terminal(start(echo), env)
            terminal.until("⏵".encode())
            for _ in range({"beside a flood": 1, "among 16 panes": 15}.get(scene, 0)):
                split(["sh", "-c", f"while cat {text}; do :; done"] if "flood" in scene else ["sleep", "600"])
                terminal.read_for(0.02)
            pids = list({terminal.process.pid, *servers()})
            terminal.read_for(13 if "16" in scene else 1)
            if "16" in scene:
                before = wakeups(pids)
                terminal.read_for(IDLE_SECONDS)
                print(f"{name}, 16 idle panes: {memory(pids).rsplit(', ')[-1]} in {len(pids)} processes, {wakeups(pids) - before} wake-ups in {IDLE_SECONDS} s")
            else:
                times, began, read = [], time.perf_counter(), terminal.received
                for key in (bytes([ord("a") + number % 26]) for number in range(300)):
                    terminal.read_for(0.02)
                    times.append(terminal.type(key, sign(key)))
                percentiles(f"{name}: echo, {scene}", times)
                print(f"    sent {(terminal.received - read) / (time.perf_counter() - began) / 1000:.0f} kB a second")
                if scene == "alone":
                    report("    50 MB through the pane", [terminal.type(key, sign(key)) for key in (b"1", b"2", b"3", b"4", b"5")])
            terminal.close()
            end()
            time.sleep(0.2)


if __name__ == "__main__":
    echoing_program(sys.argv[1])
