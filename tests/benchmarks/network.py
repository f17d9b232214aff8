"""What a session's own network adds to a connection, to a transfer and to a start, beside a direct connection."""

import json
import os
import socket
import statistics
import subprocess
import time

from tools import IDLE_SECONDS, daemon_pid, own_processes, percentiles, report, wakeups

CONNECTIONS, MEGABYTES, TRANSFERS, STARTS = 1000, 1000, 5, 50
# The same client runs bare and in a session. It prints milliseconds, or megabytes a second.
CLIENT = f"""
import socket, sys, time
port, kind, buffer = int(sys.argv[1]), sys.argv[2], bytearray(1 << 20)
for _ in range({CONNECTIONS} if kind == "p" else {TRANSFERS}):
    began, count = time.perf_counter(), 0
    with socket.create_connection(("127.0.0.1", port)) as server:
        server.sendall(kind.encode())
        if kind == "u":
            for _ in range({MEGABYTES}): server.sendall(buffer)
            server.shutdown(socket.SHUT_WR)
        while server.recv_into(buffer): pass
    took = time.perf_counter() - began
    print(f"{{took * 1000 if kind == 'p' else {MEGABYTES} * 1.048576 / took:.3f}}")
"""
SERVER = f"""
import socket, sys
listener, buffer = socket.create_server(("127.0.0.1", int(sys.argv[1]))), bytearray(1 << 20)
print(listener.getsockname()[1], flush=True)
while True:
    with listener.accept()[0] as client:
        kind = client.recv(1)
        while kind == b"u" and client.recv_into(buffer): pass
        for _ in range({MEGABYTES} if kind == b"d" else 0): client.sendall(buffer)
        client.sendall(b"!")
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def measure(home, env, run):
    def shown(*args):
        return json.loads(run("--json", *args))

    def bare(port, kind):
        said = subprocess.run(["python3", "client.py", str(port), kind], env=env, check=True, capture_output=True)
        return [float(word) for word in said.stdout.split()]

    def inside(session, port, kind):
        run("send", session, "--wait", f"RUN: python3 client.py {port} {kind}")
        events = [json.loads(line) for line in run("--json", "events", session).splitlines()]
        return [float(word) for word in [one for one in events if one["type"] == "tool_result"][-1]["output"].split()]

    def start(mode):
        began = time.perf_counter()
        session = shown("run", "--agent", "script", "--network", mode, "--wait", "SAY: hi")["session"]
        took = (time.perf_counter() - began) * 1000
        run("session", "remove", session)
        return took

    env["HOME"], env["PILOTHOUSE_HOME"] = str(home / "user"), str(home / "own")
    (home / "user/work").mkdir(parents=True)
    os.chdir(home / "user/work")
    (home / "user/work/client.py").write_text(CLIENT)
    (home / "user/work/server.py").write_text(SERVER)
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm start"
    subprocess.run(commit, shell=True, env=env, check=True)

    server = subprocess.Popen(["python3", "server.py", "0"], env=env, stdout=subprocess.PIPE)
    port = int(server.stdout.readline())
    run("policy", "add", "allow", f"net: localhost:{port}")
    run("run", "--agent", "script", "--name", "work", "--wait", "SAY: hi")
    own = free_port()
    run("send", "work", "--wait", f"RUN: python3 server.py {own} >/dev/null 2>&1 &")
    while not (ports := shown("session", "show", "work")["ports"]):
        time.sleep(0.02)
    ways = {
        "direct": lambda kind: bare(port, kind),
        "out, by a rule": lambda kind: inside("work", port, kind),
        "within the session": lambda kind: inside("work", own, kind),
        "in, through a forwarded port": lambda kind: bare(ports[0]["host"], kind),
    }
    for name, way in ways.items():
        percentiles(f"a connection and one reply, {name}", way("p"))
        print(f"{'':52} down {statistics.median(way('d')):.0f} MB/s   up {statistics.median(way('u')):.0f} MB/s")
    run("session", "remove", "work")

    pairs = [(start("open"), start("ask")) for _ in range(STARTS)]
    report("a first task, open", [pair[0] for pair in pairs])
    report("a first task, ask", [pair[1] for pair in pairs])
    report("added, pair by pair", [ask - shared for shared, ask in pairs])

    run("run", "--agent", "script", "--name", "idle", "--wait", f"RUN: python3 client.py {port} p >/dev/null")
    # Spare threads retire ten seconds after their last work, which follows the turn by a few.
    time.sleep(25)
    everything = [daemon_pid(run), *own_processes(home, "session-host")]
    before = wakeups(everything)
    time.sleep(IDLE_SECONDS)
    print(f"{wakeups(everything) - before} wake-ups of the daemon and the host in {IDLE_SECONDS} idle seconds")
    server.kill()
