"""A company's proxy on loopback, for HTTP and SOCKS5. It prints its port.  usage: proxy.py LOGFILE

It wants the login `me:secret`, takes every name that ends in `.example` for 127.0.0.1, and dials nothing else.
Each request is a line of LOGFILE.
"""

import base64
import contextlib
import socket
import socketserver
import sys
import threading
from urllib.parse import urlsplit

LOGIN = b"me:secret"


def dial(how, host, port):
    with open(sys.argv[1], "a") as log:
        print(how, f"{host}:{port}", file=log)
    if not host.endswith(".example"):
        raise ConnectionRefusedError(host)
    return socket.create_connection(("127.0.0.1", port))


def pump(read, to):
    with contextlib.suppress(OSError):
        while piece := read(65536):
            to.sendall(piece)
        to.shutdown(socket.SHUT_WR)


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            server = self.socks() if self.rfile.peek(1)[:1] == b"\5" else self.http()
            if server:
                threading.Thread(target=pump, args=(self.rfile.read1, server), daemon=True).start()
                pump(server.recv, self.connection)

    def counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def socks(self):
        self.rfile.read(1), self.counted()
        self.wfile.write(b"\5\2")
        self.rfile.read(1)
        if self.counted() + b":" + self.counted() != LOGIN:
            return None
        self.wfile.write(b"\1\0")
        if self.rfile.read(4) != b"\5\1\0\3":
            return None
        server = dial("SOCKS", self.counted().decode(), int.from_bytes(self.rfile.read(2), "big"))
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        return server

    def http(self):
        first = self.rfile.readline().decode()
        if not first:
            return None
        method, target, version = first.split()
        headers = b"".join(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n"))
        if base64.b64encode(LOGIN) not in headers:
            self.wfile.write(b"HTTP/1.1 407 Log in\r\nProxy-Authenticate: Basic\r\nContent-Length: 0\r\n\r\n")
            return None
        url = urlsplit(target if "://" in target else f"//{target}")
        server = dial(method, url.hostname, url.port or 80)
        if method == "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 Established\r\n\r\n")
        else:
            path = url._replace(scheme="", netloc="").geturl()
            server.sendall(f"{method} {path} {version}\r\n".encode() + headers + b"\r\n")
        return server


socketserver.ThreadingTCPServer.daemon_threads = True
with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
    print(proxy.server_address[1], flush=True)
    proxy.serve_forever()
