"""What the sandbox adds to a start."""
import os
import subprocess
import time

from tools import BINARY, report


def measure(home, env, run):
    """Claude Code's whole mount plan, around a program that prints the time and exits."""
    for name in ["user/.claude/skills/a/SKILL.md", "user/.claude/CLAUDE.md", "user/.gitconfig", "user/.cargo/bin/tool", *(f"user/shop/src/{n}" for n in range(1000))]:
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
