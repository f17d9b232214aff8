"""20,000 scripted turns over 100 sandboxed sessions, with a cockpit open. Each turn edits a file."""
import subprocess
import threading
import time

from tools import BINARY, Terminal, daemon_pid, own_processes, status

PROJECTS, SESSIONS, ROUNDS, ROUNDS_A_LINE = 10, 100, 200, 20


def megabytes(folder):
    return int(subprocess.run(["du", "-sk", folder], check=False, capture_output=True, text=True).stdout.split()[0]) / 1024


def measure(home, env, run):
    (home / "config.toml").write_text("[attention]\naway = false")
    for number in range(PROJECTS):
        script = f"git init -q p{number}; cd p{number}; seq 100 | split -l1; git add .; git -c user.name=Bench -c user.email=bench@example.com commit -qm Start"
        subprocess.run(["sh", "-ec", script], env=env, check=True)
    for number in range(SESSIONS):
        run("run", "--agent", "script", "--cwd", f"p{number % PROJECTS}", "--name", f"soak-{number}", "--wait", "SAY: Ready")
    cockpit, is_over = Terminal([BINARY], env), threading.Event()

    def watch():
        while not is_over.is_set():
            cockpit.read_for(0.5)

    watcher = threading.Thread(target=watch)
    watcher.start()
    began = time.perf_counter()
    try:
        for turn in range(1, ROUNDS + 1):
            sends = [f"send soak-{number} 'WRITE: own-{number} :: {turn}\nSAY: Step {turn} is done'" for number in range(SESSIONS)]
            waits = [f"wait t{turn * SESSIONS + number + 1}" for number in range(SESSIONS)]
            run("exec", "\n".join(sends + waits))
            if turn % ROUNDS_A_LINE == 0:
                # Pages of the binary come and go with the file cache, so only the anonymous ones show growth.
                groups = [daemon_pid(run)], [cockpit.process.pid], own_processes(home, "session-host")
                daemon, screen, hosts = (sum(status(f"/proc/{pid}/status", "RssAnon") for pid in pids) / 1024 for pids in groups)
                log = sum(megabytes(file) for name in ("pilothouse.db*", "search.db*") for file in (home / "data").glob(name))
                print(
                    f"{turn * SESSIONS:6} turns, {time.perf_counter() - began:4.0f} s: daemon {daemon:.1f} MB, cockpit {screen:.1f} MB, hosts {hosts:.1f} MB; "
                    f"on disk, the log and its index {log:.1f} MB, all else {megabytes(home / 'data') - log:.1f} MB",
                    flush=True,
                )
    finally:
        is_over.set()
        watcher.join()
        cockpit.close()
