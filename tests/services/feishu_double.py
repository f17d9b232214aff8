"""Feishu's Open Platform, with its long connection."""
import json
import re
import time

from double import Service

# A longer event comes in parts.
PART = 2000


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(*fields):
    chunk = lambda value: varint(len(value)) + value
    return b"".join(varint(tag << 3) + varint(value) if isinstance(value, int) else varint(tag << 3 | 2) + chunk(value) for tag, value in fields)


def decode(data):
    def number():
        nonlocal data
        length = next(at for at, byte in enumerate(data) if byte < 128) + 1
        head, data = data[:length], data[length:]
        return sum((byte & 127) << 7 * at for at, byte in enumerate(head))

    while data:
        key, value = number(), number()
        if key & 7:
            value, data = data[:value], data[value:]
        yield key >> 3, value


def frame(method, headers, payload):
    pairs = [(5, encode((1, key.encode()), (2, str(value).encode()))) for key, value in headers.items()]
    return encode((1, 0), (2, 0), (3, 33), (4, method), *pairs, (8, payload))


def reply(code=0, status=200, *headers, **more):
    return status, {"code": code, "msg": "scripted" if code else "success", **more}, *headers


class Double(Service):
    pace = 0.2

    def __init__(self):
        super().__init__()
        self.known = {}

    def event(self, kind, event):
        header = {"event_id": f"e{self.next_id()}", "event_type": kind, "create_time": "1", "token": "", "app_id": "cli", "tenant_key": "t"}
        self.deliver({"schema": "2.0", "header": header, "event": event})

    def say(self, text, sender, files, order):
        is_group, number = order.get("group"), f"om_{self.next_id()}"
        kind, content = "text", {"text": "@_user_1 " * bool(order.get("mention")) + text}
        for file in files:
            if file["kind"] == "image":
                kind, content = "post", {"title": "", "content": [[{"tag": "text", "text": text}], [{"tag": "img", "image_key": self.keep(file)}]]}
            else:
                kind, content = "file", {"file_key": self.keep(file), "file_name": file["name"]}
        message = {"message_id": number, "chat_id": "oc_group" if is_group else f"oc_{sender}", "chat_type": "group" if is_group else "p2p"}
        message |= {"message_type": kind, "content": json.dumps(content), "create_time": str(int(time.time() * 1000))}
        message |= {"mentions": [{"key": "@_user_1", "id": {"open_id": "ou_bot"}, "name": "Pilot"}]} if order.get("mention") else {}
        message |= {"root_id": order["within"], "thread_id": "omt_1"} if order.get("within") else {}
        self.event("im.message.receive_v1", {"sender": {"sender_id": {"open_id": sender}, "sender_type": "user"}, "message": message})
        return number

    def press(self, message, value, sender):
        context = {"open_message_id": message["id"], "open_chat_id": message["chat"]}
        self.event("card.action.trigger", {"operator": {"open_id": sender}, "token": "c", "action": {"tag": "button", "value": value}, "context": context})

    def withdraw(self, number):
        self.event("im.message.recalled_v1", {"message_id": number, "chat_id": "oc_7"})

    def greet(self, _):
        pass

    def push(self, line, number, event):
        whole = json.dumps(event).encode()
        parts = [whole[at:at + PART] for at in range(0, len(whole), PART)]
        for seq, part in reversed(list(enumerate(parts))):
            line.send_frame(2, frame(1, {"type": "event", "message_id": number, "trace_id": "t", "sum": len(parts), "seq": seq}, part))

    def hear(self, line, data):
        fields = list(decode(data))
        headers = {pair[1].decode(): pair[2].decode() for pair in (dict(decode(value)) for tag, value in fields if tag == 5)}
        fields = dict(fields)
        assert {1, 2, 3, 4} <= set(fields) and fields[3] == 33
        if headers["type"] == "ping":
            line.send_frame(2, frame(0, {"type": "pong"}, json.dumps(self.client_config()).encode()))
        elif "biz_rt" in headers and json.loads(fields[8])["code"] == 200:
            self.unacknowledged.pop(int(headers["message_id"]), None)

    def client_config(self):
        return {"PingInterval": 90, "ReconnectInterval": 1, "ReconnectNonce": 1, "ReconnectCount": -1}

    def answer(self, verb, path, fields, headers):
        # Its token is what the app's secret, which never changes, is traded for.
        if path.endswith(("/endpoint", "/internal")) and fields.get("AppSecret", fields.get("app_secret")) != "secret":
            return reply(10014)
        if path == "/callback/ws/endpoint":
            return reply(data={"URL": f"ws://{self.host}/ws/v2?device_id=1&service_id=33", "ClientConfig": self.client_config()})
        if path.endswith("/tenant_access_token/internal"):
            return reply(tenant_access_token=self.token, expire=7200)
        if headers.get("authorization") != f"Bearer {self.token}":
            return reply(99991663, 400)
        if path == "/open-apis/bot/v3/info":
            return reply(bot={"open_id": "ou_bot"})
        if "/resources/" in path:
            return self.download(path.rsplit("/", 1)[1])
        if path.endswith("/im/v1/files"):
            self.files[fields["file_name"]] = fields["file"][1]
            return reply(data={"file_key": fields["file_name"]})
        return self.letter(verb, path.removeprefix("/open-apis/im/v1/messages").strip("/").split("/")[0], fields)

    def letter(self, verb, other, fields):
        card = json.loads(fields["content"])
        if fields.get("msg_type") == "file":
            return reply(data={"message_id": self.post_file(fields["receive_id"], None, card["file_key"], self.files[card["file_key"]])})
        rows = card["zh_cn"]["content"] if fields.get("msg_type") == "post" else []
        elements = [] if rows else card["body"]["elements"]
        text = "".join([one["text"]["content"] for one in elements if one["tag"] == "div"] + [one["text"] for row in rows for one in row])
        buttons = {one["text"]["content"]: one["behaviors"][0]["value"] for one in elements if one["tag"] == "button"}
        chat = next((one["chat"] for one in self.messages if one["id"] == other), fields.get("receive_id", "oc_group"))
        fault = self.fault(chat)
        if fault == "throttle":
            return reply(99991400, 429, ("x-ogw-ratelimit-reset", 2))
        if fault == "down":
            return 502, b"Bad Gateway"
        if fault or len(json.dumps(fields, ensure_ascii=False).encode()) > 30_000 or not rows and card["schema"] != "2.0":
            return reply(230025, 400)
        if re.search(r"\w@\w+\.\w|\d{11}", text):
            return reply(230028, 400)
        if verb == "PATCH":
            self.edit(other, text, buttons, card)
            return reply(data={})
        if fields["uuid"] not in self.known:
            self.known[fields["uuid"]] = self.post(chat, other if fields.get("reply_in_thread") else None, text, buttons, card)
        return reply(data={"message_id": self.known[fields["uuid"]]})
