"""Classifying commands, and automatic decisions."""
import json
import os
import random
import subprocess
import sys
import time
import tomllib
from pathlib import Path

from tools import BINARY, PROJECT, percentiles, send

DECISIONS = 5000


def commands(count):
    """The registry's examples, one to three at a time, each made unique so that no cache helps."""
    examples = []
    for path in sorted((PROJECT / "registry/commands").glob("*.toml")):
        for entry in tomllib.loads(path.read_text()).values():
            examples += [example for rule in [entry, *entry.get("when", [])] for example in rule.get("examples", [])]
    pick = random.Random(1)
    return [" && ".join(pick.choices(examples, k=pick.randint(1, 3))) + f' | grep -n "step {n}" src/a{n}.rs' for n in range(count)]


def timing_agent():
    """An ACP agent that asks about each command, runs none, and notes how long each answer took."""
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
    for line in sys.stdin:
        request = json.loads(line)
        if request["method"] == "session/prompt":
            times = []
            for number, command in enumerate(commands(DECISIONS)):
                call = {"toolCallId": f"c{number}", "kind": "execute", "title": command}
                began = time.perf_counter()
                send(id=number, method="session/request_permission", params={"sessionId": "a", "toolCall": call, "options": options})
                sys.stdin.readline()
                times.append((time.perf_counter() - began) * 1000)
                update = {"sessionUpdate": "tool_call_update", "toolCallId": f"c{number}", "status": "failed"}
                send(method="session/update", params={"sessionId": "a", "update": update})
            Path("times.json").write_text(json.dumps(times))
        send(id=request["id"], result={"protocolVersion": 1, "sessionId": "a", "stopReason": "end_turn"})


def measure(home, env, run):
    (home / "shop/src").mkdir(parents=True)
    os.chdir(home / "shop")
    lines = commands(50_000)
    batch = "".join(json.dumps({"command": line}) + "\n" for line in lines)
    for what, command, text in [("policy check --batch", [BINARY, "--json", "policy", "check", "--batch"], batch),
                                ("bash -n, which only parses", ["bash", "-n"], "\n".join(lines))]:
        Path("input").write_text(text)
        began = time.perf_counter()
        subprocess.run(command, stdin=open("input"), stdout=subprocess.DEVNULL, env=env, check=True)
        print(f"{what:52} {len(lines) / (time.perf_counter() - began):,.0f} commands a second")

    (home / "config.toml").write_text(f'sandbox = "off"\n[agents.timing]\nacp.reads_reasons = true\ndriver = "acp"\ncommand = {json.dumps([sys.executable, __file__])}')
    (home / "rules.toml").write_text("[global]\n" + "\n".join(f"{effect} = {json.dumps([f'{effect}{n} *' for n in range(100)])}" for effect in ("allow", "deny")))
    run("run", "--agent", "timing", "--approvals", "unattended", "--wait", "go")
    percentiles("an automatic decision, as the agent sees it", json.loads(Path("times.json").read_text()))
    times = []
    with open(home / "data/probe", "wb", buffering=0) as file:
        for _ in range(DECISIONS):
            began = time.perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            times.append((time.perf_counter() - began) * 1000)
    percentiles("one write and fsync", times)


if __name__ == "__main__":
    timing_agent()
