"""The editor on a long memory file, beside vim."""
import random

from tools import BINARY, FRAME_END, Terminal, report


def measure(home, env, run):
    """Recall has a benchmark of its own, tests/recall."""
    pick = random.Random(1)
    words = ["".join(pick.choices("etaoinshrdlu", k=pick.randint(2, 9))) for _ in range(5000)] + ["数据库", "迁移"]
    run("memory", "files")
    (home / "data/memory/USER.md").write_text("".join(" ".join(pick.choices(words, k=pick.randint(1, 50))) + "\n" for _ in range(5000)))
    cockpit = Terminal([BINARY], env)
    cockpit.until(b"Sessions")
    cockpit.press(b":memory edit USER.md", FRAME_END)
    report("opening 5,000 lines", [cockpit.press(b"\r", b"save", FRAME_END)])
    report("key: page down", [cockpit.press(b"\x1b[6~", FRAME_END) for _ in range(50)])
    report("key: typing", [cockpit.press(b"x", FRAME_END) for _ in range(300)])
    report("key: backspace", [cockpit.press(b"\x7f", FRAME_END) for _ in range(200)])
    report("saving", [cockpit.press(b"\x13", b"Saved", FRAME_END)])
    cockpit.press(b"\x06e", FRAME_END)
    report("key: next match of a letter", [cockpit.press(b"\r", FRAME_END) for _ in range(100)])
    cockpit.close()

    vim = Terminal(["vim", "--clean", "-n", "+2500", "+startinsert", home / "data/memory/USER.md"], env)
    vim.until(b"INSERT")
    report("vim: typing", [vim.press(b"x", b"x") for _ in range(300)])
    vim.close()
