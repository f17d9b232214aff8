"""Checkpoints, the review and undo in a large repository."""
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

from tools import BINARY, FRAME_END, Terminal, report, send


def editing_agent():
    """An ACP agent that edits one file in each tool call, and notes how long Pilothouse takes to answer the next request.
    That answer waits for the checkpoint. Between the calls, it times `git status`."""
    def ask(number):
        call = {"toolCallId": f"c{number}", "kind": "execute", "title": f"touch d{number}/e1/f1.py"}
        send(id=number, method="session/request_permission", params={"sessionId": "a", "toolCall": call, "options": [{"optionId": "y", "name": "y", "kind": "allow_once"}]})
        sys.stdin.readline()

    for line in sys.stdin:
        request = json.loads(line)
        if request["method"] == "session/prompt":
            times = {"checkpoint": [], "status": []}
            ask(0)
            for number in range(30):
                Path(f"d{number}/e1/f1.py").write_text(f"{time.time()}\n")
                began = time.perf_counter()
                subprocess.run(["git", "status", "--porcelain"], check=True, stdout=subprocess.DEVNULL)
                middle = time.perf_counter()
                send(method="session/update", params={"sessionId": "a", "update": {"sessionUpdate": "tool_call_update", "toolCallId": f"c{number}", "status": "completed"}})
                ask(number + 1)
                times["status"].append((middle - began) * 1000)
                times["checkpoint"].append((time.perf_counter() - middle) * 1000)
            Path("../times.json").write_text(json.dumps(times))
        send(id=request["id"], result={"protocolVersion": 1, "sessionId": "a", "stopReason": "end_turn"})


def measure(home, env, run):
    """50,000 files of made-up code, 4.5 kB each, beside 100,000 in node_modules."""
    pick, env["HOME"] = random.Random(1), str(home / "user")
    words = ["".join(pick.choices("etaoinshrdlu_", k=pick.randint(2, 10))) for _ in range(5000)]
    lines = [f"    {pick.choice(words)} = {pick.choice(words)}({', '.join(pick.choices(words, k=3))})  # {n}\n" for n in range(50_000)]
    for number in range(50_000):
        path = home / f"user/shop/d{number // 500}/e{number // 20 % 25}/f{number % 20}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(pick.choices(lines, k=84)))
    os.chdir(home / "user/shop")
    Path("long.py").write_text("".join(lines[:10_000]))
    Path(".gitignore").write_text("node_modules\n")
    for number in range(100_000):
        path = Path(f"node_modules/p{number // 50}/f{number % 50}.js")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number}\n")
    time.sleep(1)

    def timed(what, work):
        began = time.perf_counter()
        result = work()
        print(f"{what:52} {time.perf_counter() - began:5.2f} s")
        return result

    git = lambda script: subprocess.run(script, shell=True, env=env, check=True)
    timed("git add -A, for the first time", lambda: git("git init -q && git add -A"))
    git("git -c user.name=a -c user.email=a@example.com -c gc.auto=0 commit -qm a && git status -s")
    os.sync()
    (home / "config.toml").write_text(f'sandbox = "off"\nattention.away = false\n[agents.editing]\ndriver = "acp"\ncommand = {json.dumps([sys.executable, __file__])}')
    (home / "rules.toml").write_text('[global]\nallow = ["touch *", "sed *"]')
    timed("a first turn, with its checkpoint", lambda: run("run", "--agent", "script", "--name", "long", "--wait", "SAY: hi"))
    print("   ", *(json.loads(line)["text"] for line in run("--json", "events").splitlines() if b'"notice"' in line))
    run("run", "--agent", "editing", "--name", "edits", "--wait", "go")
    times = json.loads((home / "user/times.json").read_text())
    report("a checkpoint after a small edit, with its event", times["checkpoint"])
    report("git status", times["status"])
    run("session", "archive", "edits")

    run("send", "long", "--wait", "RUN: sed -i s/=/:=/ long.py")
    cockpit = Terminal([BINARY], env)
    cockpit.until(b"long.py")
    report("opening a diff of 20,000 lines", [cockpit.press(b"D", b"20000", FRAME_END)])
    cockpit.press(b"\r", FRAME_END)
    for layout in ("unified", "side by side"):
        report(f"key: next line, {layout}", [cockpit.press(b"j", FRAME_END) for _ in range(200)])
        report(f"key: page down, {layout}", [cockpit.press(b"\x1b[6~", FRAME_END) for _ in range(200)])
        report(f"key: end and top, {layout}", [cockpit.press(key, FRAME_END) for key in [b"G", b"g"] * 20])
        cockpit.press(b"v", FRAME_END)
    cockpit.close()
    timed("an undo", lambda: run("undo", "long", "--yes"))


if __name__ == "__main__":
    editing_agent()
