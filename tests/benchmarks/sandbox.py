"""What the sandbox adds to a start and to git, and for how long its guards are open."""
import json
import os
import subprocess
import time

from tools import BINARY, report

# It runs inside, and prints milliseconds.
PROBE = """
import os, subprocess, sys, time
def until(done):
    began = time.perf_counter()
    while not done(): time.sleep(0.0001)
    print((time.perf_counter() - began) * 1000)
for n in range(10):
    if sys.argv[1] == "settings":
        with open(".mcp.json", "w") as file: file.write('{"mcpServers": {"a": {"command": "%d"}}}' % n)
        until(lambda: not os.path.exists(".mcp.json"))
    elif sys.argv[1] == "repository":
        folder = f"new/{os.urandom(4).hex()}"
        subprocess.run(f"git init -q {folder}; git -C {folder} commit -q --allow-empty -m a; git -C {folder} config core.pager x; git add {folder} 2>/dev/null", shell=True)
        until(lambda: os.path.exists(f"{folder}/.git/config.held"))
        subprocess.run(["git", "rm", "-qf", "--cached", folder])
    elif sys.argv[1] == "config":
        open("ready", "w").close()
        while os.path.islink(".git/config"): time.sleep(0.0001)
        until(lambda: os.path.islink(".git/config"))
    else:
        until(lambda: subprocess.run(sys.argv[1], shell=True, stdout=subprocess.DEVNULL))
    time.sleep(0.02)
"""


def probe(env, run, kind, level="workspace"):
    times = []
    for _ in range(5):
        started = json.loads(run("--json", "run", "--agent", "script", "--sandbox", level, "--approvals", "normal", f"RUN: python3 probe.py '{kind}'"))
        while run("--json", "task", "show", started["task"]).count(b'"done"') == 0:
            for approval in json.loads(run("--json", "approval", "list")):
                if approval["kind"] == "command":
                    run("approve", approval["id"])
            if os.path.exists("ready"):
                os.remove("ready")
                subprocess.run(["git", "config", "user.name", str(time.time())], env=env, check=True)
            time.sleep(0.25)
        events = [json.loads(line) for line in run("--json", "events", started["session"]).splitlines()]
        times += [float(line) for event in events if event["type"] == "tool_result" for line in event["output"].split()]
        run("session", "remove", started["session"])
    return times


def measure(home, env, run):
    """Claude Code's whole mount plan, around a program that prints the time and exits."""
    for name in ["user/.claude/skills/a/SKILL.md", "user/.claude/CLAUDE.md", "user/.gitconfig", "user/.cargo/bin/tool", "user/.cargo/registry/a", "user/.rustup/a", "user/.nvm/a", "user/.npm/_cacache/a", "user/.cache/pip/a", *(f"user/shop/src/{n}" for n in range(1000))]:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).touch()
    (home / "user/.claude/.credentials.json").write_text("{}")
    (home / "config.toml").write_text('agents.claude.command = ["date", "+%s.%N"]')
    env["HOME"] = str(home / "user")
    os.chdir(home / "user/shop")
    subprocess.run("git init -q && git add .", shell=True, env=env, check=True)
    bare = "bwrap --ro-bind / / --dev /dev --proc /proc --unshare-pid --unshare-ipc true".split()
    session = [BINARY, "run", "--agent", "script", "--wait", "--sandbox"]
    commands = {"bwrap alone, with no mounts of ours": bare}
    for level in ("off", "workspace"):
        commands[f"launch, start to exit, {level}"] = [BINARY, "launch", "claude", "--sandbox", level]
    for level in ("off", "workspace"):
        commands[f"a new session's first task, {level}"] = [*session, level, "SAY: hi"]
    for what, command in commands.items():
        times, starts = [], []
        for _ in range(50):
            began = time.time()
            done = subprocess.run(command, env=env, check=True, stdin=subprocess.DEVNULL, capture_output=True)
            times.append((time.time() - began) * 1000)
            if "launch" in command:
                starts.append((float(done.stdout) - began) * 1000)
            if "run" in command:
                run("stop", done.stdout.split()[-2].rstrip(b":"))
        report(what, times)
        if starts:
            report("    of that, until the program runs", starts)

    (home / "user/.gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n")
    (home / "user/shop/probe.py").write_text(PROBE)
    for command in ("git status", "git commit -q --allow-empty -m a"):
        for level in ("off", "workspace"):
            report(f"{command}, {level}", probe(env, run, command, level))
    report("settings in the working tree are open", probe(env, run, "settings"))
    report("a new repository in the index is open", probe(env, run, "repository"))
    if not os.access("/dev/fuse", os.W_OK):
        report("git's settings are open when replaced outside", probe(env, run, "config"))
