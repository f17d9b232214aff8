"""Stands in for a forge that wants the token `made-up-login`, and prints its port.  usage: forge.py FOLDER SOCKET

It serves the repositories in FOLDER to git on loopback, and a few reads of GitHub's API on SOCKET. Each request to the
API is added to FOLDER/api.log.
"""

import base64
import json
import os
import socketserver
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER, SOCKET = sys.argv[1:]
TOKEN = "made-up-login"
ANSWERS = {
    "/repos/acme/shop/pulls/7/comments": [{"body": "Round per line"}],
    "/repos/acme/payroll": {"private": True},
    "/repos/acme/payroll/issues": [{"title": "Salaries"}],
    "/repos/acme/library": {"private": False},
    "/repos/acme/library/issues": [{"title": "Open to all"}],
}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()


class Git(Handler):
    def do_GET(self):
        if self.headers.get("Authorization") != "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode():
            return self.answer(401, headers=[("WWW-Authenticate", "Basic")])
        path, _, query = self.path.partition("?")
        request = {
            "GIT_PROJECT_ROOT": FOLDER,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        served = subprocess.run(
            ["git", "http-backend"], input=self.body(), env=os.environ | request, capture_output=True, check=False
        )
        head, _, body = served.stdout.partition(b"\r\n\r\n")
        self.answer(200, body, [line.split(": ", 1) for line in head.decode().split("\r\n")])


class Api(Handler):
    def do_GET(self):
        asked = self.body().decode()
        with Path(FOLDER, "api.log").open("a") as log:
            print(self.command, self.path, file=log)
        found = ANSWERS.get(self.path)
        if self.path == "/graphql" and '"repo":"shop"' in asked:
            pull = {"number": 7, "title": "Fix the total", "headRefName": "main", "state": "OPEN"}
            found = {"data": {"repository": {"pullRequest": pull, "pullRequests": {"nodes": [pull]}}}}
        is_known = self.headers.get("Authorization") == f"token {TOKEN}"
        status = 401 if not is_known else 404 if found is None else 200
        self.answer(status, json.dumps(found if status == 200 else {}).encode(), [("Content-Type", "application/json")])


threading.Thread(target=socketserver.ThreadingUnixStreamServer(SOCKET, Api).serve_forever, daemon=True).start()
server = ThreadingHTTPServer(("127.0.0.1", 0), Git)
print(server.server_port, flush=True)
server.serve_forever()
