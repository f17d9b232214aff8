"""Ten green branches through the merge queue, beside merging and checking them one after the other with git."""
import statistics
import subprocess
import time

BRANCHES = 10
ROUNDS = 3


def measure(home, env, run):
    (home / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n")

    def shell(project, script):
        subprocess.run(["sh", "-ec", script], cwd=project, env=env, check=True, capture_output=True)

    def timed(work, *args):
        began = time.perf_counter()
        work(*args)
        return time.perf_counter() - began

    def through_the_queue(name, seconds):
        project = home / name
        project.mkdir()
        shell(project, "git init -qb main; seq 200 | split -l1; git add .; git commit -qm Start")
        run("project", "check", f"sleep {seconds}" if seconds else "--none", "--cwd", project)
        names = [f"{name}-{number}" for number in range(BRANCHES)]
        for own in names:
            flags = ["--agent", "script", "--isolate", "--approvals", "trusting", "--cwd", project, "--name", own]
            run("run", *flags, "--wait", f"RUN: touch {own}")
        return timed(run, "land", *names)

    def with_git(name, seconds):
        project = home / name
        project.mkdir()
        each = f"for n in $(seq {BRANCHES}); do"
        shell(project, "git init -qb main; seq 200 | split -l1; git add .; git commit -qm Start")
        shell(project, f"{each} git switch -qc b$n main; touch $n; git add .; git commit -qm $n; done; git switch main")
        return timed(shell, project, f"{each} git merge -q --no-edit b$n; sleep {seconds}; done")

    for seconds in (0, 2, 5):
        ours = statistics.median(through_the_queue(f"ours-{seconds}-{turn}", seconds) for turn in range(ROUNDS))
        peer = with_git(f"peer-{seconds}", seconds)
        share = f", which is {ours / seconds:.1f} checks" if seconds else ""
        print(f"a check of {seconds} s: {ours:.1f} s{share}; git, one after the other: {peer:.1f} s")
