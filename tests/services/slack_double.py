"""Slack's Web API and Socket Mode."""
import html
import json
import time

from double import Service


def refusal(error, status=200, *headers):
    return status, {"ok": False, "error": error}, *headers


class Double(Service):
    pace, refusal = 1, None

    def command(self, order):
        if "disconnect" in order:
            farewell = json.dumps({"type": "disconnect", "reason": order["disconnect"]}).encode()
            self.refusal = farewell if order.get("always") else None
            self.line.send_frame(1, farewell)
        return super().command(order)

    def say(self, text, sender, files, order):
        is_group, ts = order.get("group"), f"{int(time.time())}.{self.next_id():06}"
        event = {"type": "message", "user": sender, "channel": "C1" if is_group else f"D{sender}", "channel_type": "channel" if is_group else "im", "ts": ts}
        event["text"] = "<@UBOT> " * bool(order.get("mention")) + html.escape(text, quote=False)
        event |= {"thread_ts": order["within"]} if order.get("within") else {}
        for file in files:
            facts = {"name": file.get("name", "image.png"), "url_private": file.get("url") or f"http://{self.host}/files/{self.keep(file)}"}
            facts |= {"transcription": {"preview": {"content": file["transcript"], "has_more": False}}} if "transcript" in file else {}
            event |= {"subtype": "file_share", "files": [*event.get("files", []), facts]}
        for twin in [{"type": "app_mention"}] * bool(order.get("mention")) + [{}]:
            self.deliver({"type": "events_api", "payload": {"type": "event_callback", "event_id": f"Ev{self.next_id()}", "event": event | twin}})
        return ts

    def press(self, message, value, sender):
        pressed = {"ts": message["id"]} | ({"thread_ts": message["within"]} if message["within"] else {})
        action = {"type": "button", "action_id": "x", "value": value, "action_ts": f"{int(time.time())}.{self.next_id():06}"}
        payload = {"type": "block_actions", "user": {"id": sender}, "channel": {"id": message["chat"]}, "message": pressed, "actions": [action]}
        self.deliver({"type": "interactive", "payload": payload | {"container": {"message_ts": message["id"]}}})

    def greet(self, line):
        self.line = line
        line.send_frame(1, self.refusal or b'{"type": "hello", "num_connections": 1}')

    def push(self, line, number, event):
        line.send_frame(1, json.dumps({"envelope_id": str(number), "accepts_response_payload": False, "retry_attempt": 0, **event}).encode())

    def hear(self, _, data):
        self.unacknowledged.pop(int(json.loads(data)["envelope_id"]), None)

    def answer(self, _, path, fields, headers):
        method = path.rsplit("/", 1)[1]
        if path.startswith("/upload/"):
            assert len(fields["bytes"]) == self.files[method]
            self.files[method] = fields["bytes"]
            return 200, b"OK"
        if headers.get("authorization") != f"Bearer {'xapp' if method == 'apps.connections.open' else 'xoxb'}-{self.token}":
            return refusal("invalid_auth")
        if path.startswith("/files/"):
            return self.download(method)
        if method == "files.getUploadURLExternal":
            key = f"F{self.next_id()}"
            self.files[key] = int(fields["length"])
            return 200, {"ok": True, "file_id": key, "upload_url": f"http://{self.host}/upload/{key}"}
        if method == "files.completeUploadExternal":
            for file in fields["files"]:
                self.post_file(fields["channel_id"], fields.get("thread_ts"), file["title"], self.files[file["id"]])
            return 200, {"ok": True}
        if method.startswith("chat."):
            return self.letter(method, fields)
        return 200, {"ok": True} | ({"user_id": "UBOT"} if method == "auth.test" else {"url": f"ws://{self.host}/link/?ticket=1"})

    def letter(self, method, fields):
        blocks, fault = fields.get("blocks", []), self.fault(fields["channel"])
        sections = [block["text"]["text"] for block in blocks if block["type"] == "section"]
        buttons = {button["text"]["text"]: button["value"] for block in blocks if block["type"] == "actions" for button in block["elements"]}
        if fault == "throttle":
            return refusal("ratelimited", 429, ("Retry-After", 2))
        if fault == "down":
            return 503, b"Service Unavailable"
        if fault or len(fields["text"]) > 4000 or any(not 0 < len(text) <= 3000 for text in sections):
            return refusal("msg_too_long")
        text = html.unescape("".join(sections) or fields["text"])
        if method == "chat.update":
            return 200, {"ok": True, "ts": self.edit(fields["ts"], text, buttons, fields)}
        posted = self.post(fields["channel"], fields.get("thread_ts"), text, buttons, fields)
        # A bot hears its own messages too.
        echo = {"type": "message", "user": "UBOT", "bot_id": "B1", "channel": fields["channel"], "channel_type": "im", "ts": f"1.{posted}", "text": fields["text"]}
        self.unacknowledged[self.next_id()] = {"type": "events_api", "payload": {"type": "event_callback", "event": echo}}
        self.changed.notify_all()
        return 200, {"ok": True, "ts": posted}
