"""One turn of the real agents behind a scripted model, through Pilothouse and bare."""
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tools import BINARY, PROJECT, report

AGENTS = PROJECT / ".agents-under-test/node_modules/.bin"
ROUNDS = 20
BARE = {"claude": ["claude", "-p", "--allowedTools", "Bash"], "codex": ["codex", "exec", "--sandbox", "danger-full-access"]}


def model(script, home):
    process = subprocess.Popen([sys.executable, PROJECT / "tests/models" / script, home / "requests.jsonl"], stdout=subprocess.PIPE, text=True)
    return process.stdout.readline().strip()


def compare(home):
    repository = home / "repo"
    for folder in (repository, home / ".codex"):
        folder.mkdir()
    (home / ".codex/config.toml").write_text((PROJECT / "tests/e2e/support/codex.toml").read_text().replace("PORT", model("responses.py", home)))
    env = {"HOME": str(home), "PATH": f"{AGENTS}:{os.environ['PATH']}", "SHELL": "/bin/bash", "SCRIPTED_KEY": "made-up"}
    env |= {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{model('anthropic.py', home)}", "ANTHROPIC_API_KEY": "sk-ant-made-up", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def timed(*command):
        began = time.perf_counter()
        subprocess.run(command, env=env, cwd=repository, check=True, stdin=subprocess.DEVNULL, capture_output=True)
        return (time.perf_counter() - began) * 1000

    for number in range(100):
        (repository / f"file{number}.txt").write_text("a line\n" * 100)
    timed("sh", "-c", "git init -q && git add . && git -c user.name=Bench -c user.email=bench@example.com commit -qm start")
    timed(BINARY, "memory", "add", "Each file made here is named after its round")
    for agent, bare in BARE.items():
        ways = {"bare": bare, "through Pilothouse": [BINARY, "run", "--agent", agent, "--sandbox", "workspace", "--wait", "--timeout", "60"]}
        times = {way: [] for way in ways}
        # The first round fills caches.
        for number in range(ROUNDS + 1):
            for way, command in ways.items():
                made = f"{agent}-{way[0]}{number}"
                # The flag before it would take the prompt for one more tool.
                times[way].append(timed(*command, "--", f"RUN: ls\nRUN: touch {made}\nSAY: The file of this round is made"))
                assert (repository / made).exists(), f"{agent} {way} did not run its command"
            timed(BINARY, "stop", f"s{number + 1 + list(BARE).index(agent) * (ROUNDS + 1)}")
        for way in ways:
            report(f"{agent}, {way}", times[way][1:])
        print(f"{agent}: added {statistics.median(ours - theirs for theirs, ours in list(zip(*times.values()))[1:]):.0f} ms")
    timed(BINARY, "daemon", "stop")


def measure(home, env, run):
    """The agents get loopback only, and nothing that is started here outlives the namespace."""
    assert AGENTS.exists(), "tests/run installs the agents"
    isolate = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"] + ["--map-root-user"] * (os.geteuid() != 0)
    inside = 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && "$@"; exit'
    # Codex does not work from a home under /tmp.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        subprocess.run([*isolate, "sh", "-c", inside, "-", sys.executable, "-B", __file__, folder], check=True)


if __name__ == "__main__":
    compare(Path(sys.argv[1]))
