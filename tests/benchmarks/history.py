"""Importing and searching transcripts."""
import itertools
import json
import os
import random
import subprocess
import time
import uuid

from tools import report, status


def write_transcripts(home):
    """1 GB in both formats. Of 200,000 made-up words, the nth is used 1/n as often as the first. Gives the words."""
    pick = random.Random(1)
    words = ["".join(pick.choices("etaoinshrdlucmfw", k=3 + min(7, rank.bit_length() // 2))) for rank in range(200_000)]
    letters = [chr(0x4E00 + rank) for rank in range(3000)]
    zipf = lambda items, count: pick.choices(items, cum_weights=list(itertools.accumulate(1 / rank for rank in range(1, len(items) + 1))), k=count)
    prose, chinese = zipf(words, 10**7), "".join(zipf(letters, 10**6))

    def part(source, length):
        start = pick.randrange(len(source) - length)
        return source[start:start + length]

    text = lambda count: " ".join(part(prose, count))
    size, at = 0, "2026-01-01T12:00:00.000Z"
    for number in itertools.count():
        thread, lines = str(uuid.UUID(int=pick.getrandbits(128))), []
        # One session in 200 is fifty times as long.
        for step in range(10_000 if number % 200 == 0 else 200):
            call, said = f"c{number}-{step}", part(chinese, 60) if step % 5 == 0 else text(40)
            prompt, command, output = step % 10 == 0 and text(30), text(6), text(pick.choice([20, 100, 700]))
            if number % 4:
                line = lambda role, **message: {"type": role, "cwd": "/srv/shop", "sessionId": thread, "timestamp": at, "message": {"role": role, **message}}
                usage = {"id": call, "usage": {"input_tokens": 1000, "output_tokens": 50}}
                lines += [line("user", content=prompt)] if prompt else []
                lines += [line("assistant", content=[{"type": "text", "text": said}], **usage),
                          line("assistant", content=[{"type": "tool_use", "id": call, "name": "Bash", "input": {"command": command}}], **usage),
                          line("user", content=[{"type": "tool_result", "tool_use_id": call, "content": output}])]
            else:
                line = lambda kind, **payload: {"timestamp": at, "type": kind, "payload": payload}
                lines += [line("turn_context", cwd="/srv/shop"), line("event_msg", type="user_message", message=prompt)] if prompt else []
                lines += [line("response_item", type="message", role="assistant", content=[{"type": "output_text", "text": said}]),
                          line("response_item", type="function_call", call_id=call, name="exec_command", arguments=json.dumps({"cmd": command})),
                          line("response_item", type="function_call_output", call_id=call, output=output)]
        path = home / (".claude/projects/-srv-shop" if number % 4 else ".codex/sessions") / f"{thread}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        size += path.write_bytes("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode())
        if size >= 10**9:
            return words, letters


def measure(home, env, run):
    def seconds(command):
        began = time.perf_counter()
        command()
        return time.perf_counter() - began

    words, letters = write_transcripts(home)
    files, done = sorted(home.glob(".c*/**/*.jsonl")), []
    os.sync()
    took = seconds(lambda: done.append(json.loads(run("session", "import", "--json"))))
    peak = status(f"/proc/{json.loads(run('daemon', 'status', '--json'))['pid']}/status", "VmHWM") / 1024
    print(f"import of {done[0]['bytes'] / 1e9:.2f} GB, {done[0]['events']} events, until all can be found: {took:.1f} s, the daemon's peak {peak:.0f} MB")
    print(f"importing again: {seconds(lambda: run('session', 'import')):.2f} s")
    print("on disk:", ", ".join(f"{path.name} {path.stat().st_size / 1e6:.0f} MB" for path in (home / "data").glob("*.db")))
    print(f"jq -c . over the same files: {seconds(lambda: subprocess.run(['jq', '-c', '.', *files], stdout=subprocess.DEVNULL, check=True)):.1f} s")
    queries = {"the commonest word": words[0], "the 100th word": words[99], "the 50,000th word": words[49_999], "the three commonest words": " ".join(words[:3]),
               "the two commonest as a phrase": f'"{words[0]} {words[1]}"', "a rare phrase of common words": f'"{words[3]} {words[2]} {words[1]} {words[0]} {words[0]}"',
               "the two commonest Chinese characters": "".join(letters[:2]), "a prefix of three letters": words[0] + "*"}
    for what, query in queries.items():
        assert json.loads(run("search", query, "--json")), query
        report(f"search: {what}", [seconds(lambda: run("search", query)) * 1000 for _ in range(20)])
    print(f"grep -cw for the 50,000th word: {seconds(lambda: subprocess.run(['grep', '-cw', words[49_999], *files], capture_output=True)) * 1000:.0f} ms")
