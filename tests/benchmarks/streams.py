"""How fast agents' lines are stored, and how soon they are on the screen when many agents write at once."""
import json
import os
import random
import select
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tools import BINARY, FRAME_END, Terminal, percentiles, report, send, wakeups

CALLS, ROUNDS = 50_000, 3
SESSIONS, RATE, SECONDS = 50, 50, 20
# One character is written whole, also where a frame gives only the cells that have changed.
FIRST_MARK, FIRST_KEY = 0x4E00, 0xAC00


def update(**fields):
    return {"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "a", "update": fields}}


def call(number, title):
    return update(sessionUpdate="tool_call", toolCallId=f"c{number}", kind="read", title=title, status="in_progress", locations=[{"path": title}])


def result(number):
    content = [{"type": "content", "content": {"type": "text", "text": f"let ttl_{number} = config.ttl; // seconds\n" * 12}}]
    return update(sessionUpdate="tool_call_update", toolCallId=f"c{number}", status="completed", content=content)


def stream(is_probe):
    """From when the file `go` appears. The probe notes when it has written each of its marks."""
    while not Path("go").exists():
        time.sleep(0.2)
    began, written = time.monotonic() + random.random() / RATE, []
    for number in range(RATE * SECONDS):
        time.sleep(max(0, began + number / RATE - time.monotonic()))
        is_call = number % 2 == 0
        written += [time.monotonic()] * is_call
        mark = chr(FIRST_MARK + number // 2) if is_probe else "src/auth.rs"
        send(**call(number // 2, mark) if is_call else result(number // 2))
    if is_probe:
        Path("written.json").write_text(json.dumps(written))


def agent():
    for line in sys.stdin:
        request = json.loads(line)
        if request["method"] == "session/prompt":
            words = request["params"]["prompt"][-1]["text"]
            subprocess.run(["cat", "../lines"], check=True) if words == "flood" else stream(words == "probe")
        send(id=request["id"], result={"protocolVersion": 1, "sessionId": "a", "stopReason": "end_turn"})


def throughput(home, run):
    lines = home / "lines"
    lines.write_text("".join(json.dumps(line) + "\n" for number in range(CALLS) for line in (call(number, f"src/file{number}.rs"), result(number))))

    def flood(is_followed):
        """`wait` reads each event back, so the storing alone is watched by asking."""
        task = json.loads(run("run", "--json", "--agent", "streamer", "flood"))["task"]
        is_followed and run("wait", task)
        while (state := json.loads(run("task", "show", "--json", task))["state"]) in ("queued", "running"):
            time.sleep(0.05)
        assert state == "done"

    def after_indexing(work):
        daemon, before = json.loads(run("daemon", "status", "--json"))["pid"], None
        while before != (before := wakeups([daemon])):
            time.sleep(1.5)
        began = time.perf_counter()
        work()
        return (time.perf_counter() - began) * 1000

    print(f"{2 * CALLS} lines, {lines.stat().st_size / 1e6:.0f} MB:")
    for what, work in [
        ("jq -c .", lambda: subprocess.run([shutil.which("jq"), "-c", ".", lines], stdout=subprocess.DEVNULL, check=True)),
        ("stored", lambda: flood(False)),
        ("stored, and read back by a client", lambda: flood(True)),
    ]:
        report(what, [after_indexing(work) for _ in range(ROUNDS)])
    assert run("events", f"s{SESSIONS + 1}", "--json").count(b'"type":"tool_') == 2 * CALLS


def latency(env, run):
    for number in range(SESSIONS):
        last = json.loads(run("run", "--json", "--agent", "streamer", "--name", f"stream-{number}", "probe" if number == SESSIONS - 1 else "stream"))
    cockpit = Terminal([BINARY], env)
    cockpit.until(b"probe", FRAME_END)
    cockpit.press(b"i", FRAME_END)
    cockpit.read_for(5)
    Path("go").touch()
    shown, typed, end = {}, [], time.monotonic() + SECONDS + 3
    while (now := time.monotonic()) < end:
        if shown and now < end - 3 and (not typed or now > typed[-1] + 0.1):
            os.write(cockpit.master, chr(FIRST_KEY + len(typed)).encode())
            typed.append(now)
        if select.select([cockpit.master], [], [], 0.01)[0]:
            piece, now = cockpit.read().decode(errors="ignore"), time.monotonic()
            shown |= {ord(sign): now for sign in set(piece) if ord(sign) >= FIRST_MARK and ord(sign) not in shown}
    cockpit.close()
    run("wait", last["task"])
    for what, first, times in [("line", FIRST_MARK, json.loads(Path("written.json").read_text())), ("key", FIRST_KEY, typed)]:
        delays = [(shown[first + number] - at) * 1000 for number, at in enumerate(times) if first + number in shown]
        percentiles(f"{what} to screen, {len(times) - len(delays)} never shown", delays)


def measure(home, env, run):
    command = json.dumps([sys.executable, "-B", __file__])
    (home / "config.toml").write_text(f'sandbox = "off"\nmax_parallel = {SESSIONS}\n[agents.streamer]\ndriver = "acp"\ncommand = {command}\n')
    (home / "work").mkdir()
    os.chdir(home / "work")
    latency(env, run)
    throughput(home, run)


if __name__ == "__main__":
    agent()
