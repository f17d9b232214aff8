"""A hundred sessions whose agents are alive and have nothing to do, beside tmux with a hundred windows."""
import os
import shutil
import subprocess
import time
from pathlib import Path

from tools import BINARY, IDLE_SECONDS, Terminal, daemon_pid, memory, wakeups

SESSIONS = 100


def processor_ticks(pids):
    return sum(int(field) for pid in pids for field in Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[11:13])


def watch(name, terminal, server):
    pids = [server, terminal.process.pid]
    # Spare threads retire ten seconds after their last work.
    terminal.read_for(12)
    ticks, woken = processor_ticks(pids), wakeups(pids)
    time.sleep(IDLE_SECONDS)
    share = (processor_ticks(pids) - ticks) / os.sysconf("SC_CLK_TCK") / IDLE_SECONDS
    print(f"{name}: {share:.1%} of a processor, {wakeups(pids) - woken} wake-ups in {IDLE_SECONDS} s, {memory(pids)}")
    terminal.close()


def measure(home, env, run):
    (home / "config.toml").write_text('sandbox = "off"\n[attention]\naway = false')
    (home / "work").mkdir()
    os.chdir(home / "work")
    for number in range(SESSIONS):
        run("run", "--agent", "script", "--wait", f"SAY: Step {number} is **done**")
    cockpit = Terminal([BINARY], env)
    cockpit.until(b"done")
    watch(f"{SESSIONS} idle sessions", cockpit, daemon_pid(run))

    tmux = [shutil.which("tmux"), "-f", "/dev/null", "-S", home / "tmux"]
    subprocess.run([*tmux, "new", "-d", "cat", *[";", "neww", "cat"] * (SESSIONS - 1)], env=env, check=True)
    try:
        server = int(subprocess.run([*tmux, "display", "-p", "#{pid}"], env=env, check=True, capture_output=True).stdout)
        watch(f"tmux, {SESSIONS} idle windows", Terminal([*tmux, "attach"], env), server)
    finally:
        subprocess.run([*tmux, "kill-server"], env=env)
