#!/usr/bin/env python3
"""A stand-in for one chat service, on loopback. It prints its port, and then answers each line of JSON on stdin.

usage: double.py feishu|wechat|telegram|slack

  {"say": TEXT, "sender": ID, "group": BOOL, "mention": BOOL, "within": ID, "quote": TEXT, "files": [{kind, name, hex | transcript, slow}]}
  {"host": HOST}                      is named from now on in the addresses that it gives out
  {"release": true}                   lets the download of each `slow` file end
  {"press": LABEL, "sender": ID}      on the latest message that has ever had such a button
  {"again": true}                     delivers the last event once more, as after a lost acknowledgement
  {"withdraw": ID}    {"drop": true}    {"token": NEW}
  {"disconnect": REASON, "always": BOOL}   Slack ends the link, and with `always` each later one
  {"faults": [KIND, ...]}             for the next letters: throttle, down, refuse, held
  {}                                  only looks

Each answer has the messages that were posted, and what else a test may ask.
"""
import base64
import hashlib
import email
import importlib
import json
import socket
import struct
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Service:
    """What all have in common. `pace` is the least time between two letters to one chat."""
    pace = 0

    def __init__(self):
        self.changed, self.token, self.counter = threading.Condition(), "first", 1000
        self.unacknowledged, self.last, self.messages, self.files, self.faults = {}, None, [], {}, []
        self.facts, self.slow = {"connections": 0, "typing": 0, "too_fast": 0, "downloads": 0}, set()
        self.sockets, self.drops, self.sent_at, self.quiet_until = [], 0, {}, 0

    def next_id(self):
        self.counter += 1
        return self.counter

    def deliver(self, event):
        self.last, self.unacknowledged[self.next_id()] = event, event

    def fault(self, chat):
        """What becomes of a letter. One that does not keep to the pace, or to a pause that was asked for, is counted."""
        now, before = time.monotonic(), self.sent_at.get(chat, -1e9)
        self.sent_at[chat] = now
        if now - before < self.pace or now < self.quiet_until:
            self.facts["too_fast"] += 1
            return "throttle"
        fault = self.faults.pop(0) if self.faults else None
        self.quiet_until = now + 2 if fault == "throttle" else 0
        return fault

    def post(self, chat, within, text, buttons, raw):
        message = {"id": str(self.next_id()), "chat": str(chat), "within": within, "edits": -1, "had": {}}
        self.messages.append(message)
        return self.edit(message["id"], text, buttons, raw)

    def edit(self, posted, text, buttons, raw):
        message = next(one for one in self.messages if one["id"] == str(posted))
        message.update(text=text, buttons=list(buttons), edits=message["edits"] + 1, raw=json.dumps(raw), had=message["had"] | buttons)
        return message["id"]

    def keep(self, file):
        key = f"f{self.next_id()}"
        self.files[key] = bytes.fromhex(file.get("hex", ""))
        self.slow |= {key} if file.get("slow") else set()
        return key

    def download(self, key):
        self.facts["downloads"] += 1
        self.changed.wait_for(lambda: key not in self.slow)
        return 200, self.files[key]

    def post_file(self, chat, within, name, content):
        return self.post(chat, within, f"file {name}: {content.decode()}", {}, {})

    def poll(self, seconds, is_ready):
        """False if the connection is to be dropped."""
        drops = self.drops
        self.changed.wait_for(lambda: is_ready() or self.drops != drops, seconds)
        return self.drops == drops

    def command(self, order):
        said = None
        if "say" in order:
            said = self.say(order["say"], order.get("sender", "7"), order.get("files", []), order)
        elif "press" in order:
            message = next(one for one in reversed(self.messages) if order["press"] in one["had"])
            self.press(message, message["had"][order["press"]], order.get("sender", "7"))
        elif "again" in order:
            self.deliver(self.last)
        elif "withdraw" in order:
            self.withdraw(order["withdraw"])
        elif "drop" in order or "token" in order:
            self.token, self.drops = order.get("token", self.token), self.drops + 1
        self.slow = set() if "release" in order else self.slow
        self.host = order.get("host", self.host)
        self.faults += order.get("faults", [])
        self.changed.notify_all()
        return {"said": said, "messages": self.messages, "unacknowledged": len(self.unacknowledged), "faults": len(self.faults), **self.facts}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def serve(self):
        raw, url = self.rfile.read(int(self.headers.get("content-length", 0))), urlsplit(self.path)
        # Feishu's library sends JSON without saying so.
        is_json = raw.startswith(b"{")
        fields = dict(parse_qsl(url.query)) | (json.loads(raw) if is_json else self.form(raw, url))
        if self.headers.get("upgrade", "").lower() == "websocket":
            return self.converse(self.server.service)
        with self.server.service.changed:
            answer = self.server.service.answer(self.command, url.path, fields, self.headers)
        if answer is None:
            self.close_connection = True
            return
        status, body, *headers = answer
        is_file = isinstance(body, bytes)
        body = body if is_file else json.dumps(body).encode()
        self.send_response(status)
        kind = "text/html" if body.startswith(b"<html") else "application/octet-stream" if is_file else "application/json"
        for name, value in [("content-type", kind), ("content-length", len(body)), *headers]:
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def form(self, raw, url):
        """A file is its name and its bytes."""
        kind = self.headers.get("content-type", "")
        if url.path.startswith("/upload"):
            return {"bytes": raw}
        if not kind.startswith("multipart/"):
            return dict(parse_qsl(raw.decode()))
        parts = email.message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + raw).get_payload()
        value = lambda part, content: (part.get_filename(), content) if part.get_filename() else content.decode()
        return {part.get_param("name", header="content-disposition"): value(part, part.get_payload(decode=True)) for part in parts}

    do_GET = do_POST = do_PATCH = serve

    def converse(self, service):
        digest = hashlib.sha1((self.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").encode()).digest()
        self.send_response(101)
        for name, value in [("Upgrade", "websocket"), ("Connection", "Upgrade"), ("Sec-WebSocket-Accept", base64.b64encode(digest).decode())]:
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = self.is_open = True
        with service.changed:
            service.facts["connections"] += 1
            service.greet(self)
            threading.Thread(target=self.push, args=[service, service.drops], daemon=True).start()
        try:
            while (frame := self.read_frame())[0] != 8:
                with service.changed:
                    self.send_frame(10, frame[1]) if frame[0] == 9 else frame[0] == 10 or service.hear(self, frame[1])
        except (OSError, ValueError):
            pass
        self.is_open = False

    def push(self, service, drops):
        """Each connection gets all that is not acknowledged."""
        sent = set()
        try:
            with service.changed:
                while self.is_open and service.drops == drops:
                    for number, event in list(service.unacknowledged.items()):
                        number in sent or service.push(self, number, event)
                        sent.add(number)
                    service.changed.wait()
            self.connection.shutdown(socket.SHUT_RDWR)
        except OSError:
            pass

    def read_frame(self):
        first, second = self.rfile.read(2)
        length = second & 127
        length = length if length < 126 else int.from_bytes(self.rfile.read(2 if length == 126 else 8), "big")
        mask, data = self.rfile.read(4), self.rfile.read(length)
        return first & 15, bytes(byte ^ mask[at % 4] for at, byte in enumerate(data))

    def send_frame(self, kind, data):
        length = bytes([len(data)]) if len(data) < 126 else struct.pack("!BH", 126, len(data)) if len(data) < 65536 else struct.pack("!BQ", 127, len(data))
        self.connection.sendall(bytes([128 | kind]) + length + data)


class Server(ThreadingHTTPServer):
    def handle_error(self, *details):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(*details)


def start(name):
    server = Server(("127.0.0.1", 0), Handler)
    server.service = importlib.import_module(f"{name}_double").Double()
    server.service.host = f"127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.service


if __name__ == "__main__":
    double = start(sys.argv[1])
    print(double.host.split(":")[1], flush=True)
    for line in sys.stdin:
        with double.changed:
            reply = json.dumps(double.command(json.loads(line)))
        print(reply, flush=True)
