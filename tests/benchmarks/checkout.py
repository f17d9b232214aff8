"""A checkout of a project with 30,000 files of packages, beside `git worktree add` and an offline `npm ci`.

TMPDIR chooses the file system.
"""
import io
import json
import os
import random
import shutil
import statistics
import subprocess
import tarfile
import time

PACKAGES, FILES, ROUNDS = 500, 60, 5


def pack(path, name, chance):
    """The sizes are as in a real node_modules: most files are small, and a few are large."""
    words = [f"name{number}" for number in range(2000)]
    files = {"package.json": json.dumps({"name": name, "version": "1.0.0", "main": "lib0/file0.js"})}
    for number in range(FILES - 1):
        size = min(int(chance.lognormvariate(5.4, 1.5)), 60_000)
        files[f"lib{number % 6}/file{number}.js"] = "// " + " ".join(chance.choices(words, k=size + 1))
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for inside, text in files.items():
            entry = tarfile.TarInfo(f"package/{inside}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))


def used(folder):
    os.sync()
    facts = os.statvfs(folder)
    return (facts.f_blocks - facts.f_bfree) * facts.f_frsize / 2**20


def measure(home, env, run):
    env["PATH"] += ":" + os.path.dirname(shutil.which("npm"))
    (home / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n")
    project, tarballs, chance = home / "shop", home / "tarballs", random.Random(1)
    for folder in (project, tarballs):
        folder.mkdir()

    def shell(script, cwd=project):
        subprocess.run(["sh", "-ec", script], cwd=cwd, env=env, check=True, capture_output=True)

    names = [f"package-{number}" for number in range(PACKAGES)]
    for name in names:
        pack(tarballs / f"{name}.tgz", name, chance)
    wanted = {name: f"file:../tarballs/{name}.tgz" for name in names}
    (project / "package.json").write_text(json.dumps({"dependencies": wanted}))
    (project / ".gitignore").write_text("node_modules\n")
    shell("npm install --offline --no-audit; git init -q; git add .; git commit -qm Start")
    test = f"node -e \"require('{names[-1]}')\""

    def ours(_):
        run("run", "--agent", "script", "--isolate", "--cwd", project, "--check", test, "--wait", "SAY: Ready")

    def peer(number):
        shell(f"git worktree add -q ../tree-{number}; cd ../tree-{number}; npm ci --offline --no-audit; {test}")

    run("daemon", "start")
    results = {ours: [], peer: []}
    for number in range(ROUNDS):
        for make, rows in results.items():
            before, began = used(home), time.perf_counter()
            make(number)
            rows.append((time.perf_counter() - began, used(home) - before))
    for label, rows in zip(["run --isolate", "git worktree add, npm ci --offline"], results.values()):
        seconds, disk = (statistics.median(column) for column in zip(*rows))
        print(f"{label:40} {seconds:5.2f} s   {disk:6.1f} MiB")
