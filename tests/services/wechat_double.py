"""WeChat's iLink. Its login asks for digits after a first code has expired, and meets an error of a gateway."""
import base64
import hashlib
import subprocess
import time

from double import Service

KEY = "00112233445566778899aabbccddeeff"
# Python has no cipher of its own.
ENCRYPT = f"c = crypto.createCipheriv('aes-128-ecb', Buffer.from('{KEY}', 'hex'), null); process.stdin.pipe(c).pipe(process.stdout)"
REPLIES_TO_ONE = 10


class Double(Service):
    pace = 1

    def __init__(self):
        super().__init__()
        self.contexts, self.codes, self.polls = {}, 0, 0

    def say(self, text, sender, files, order):
        quoted = {"ref_msg": {"message_item": {"type": 1, "text_item": {"text": order["quote"]}}}} if "quote" in order else {}
        quoted = {"ref_msg": {"svr_id": order["quote_id"]}} if "quote_id" in order else quoted
        items = [{"type": 1, "text_item": {"text": text}, **quoted}] * bool(text)
        for file in files:
            key = self.keep(file)
            self.files[key] = subprocess.run(["node", "-e", ENCRYPT], input=self.files[key], capture_output=True, check=True).stdout
            media = lambda aes_key: {"full_url": f"http://{self.host}/c2c/{key}", "aes_key": base64.b64encode(aes_key).decode()}
            items.append({
                "image": {"type": 2, "image_item": {"media": media(bytes.fromhex(KEY))}},
                "voice": {"type": 3, "voice_item": {"media": media(KEY.encode()), "text": file.get("transcript")}},
                "file": {"type": 4, "file_item": {"media": media(KEY.encode()), "file_name": file.get("name"), "len": "1"}},
            }[file["kind"]])
        context = f"context-{self.next_id()}"
        self.contexts[sender] = [context, REPLIES_TO_ONE]
        # No float can tell two of these ids apart.
        facts = {"message_id": 2**63 + self.next_id(), "from_user_id": sender, "message_type": 1, "create_time_ms": int(time.time() * 1000)}
        self.deliver(facts | {"context_token": context, "item_list": items})
        return str(facts["message_id"])

    def answer(self, verb, path, fields, headers):
        method = path.removeprefix("/ilink/bot/")
        if path.startswith("/c2c/"):
            return self.download(path.rsplit("/", 1)[1])
        if path.startswith("/upload/"):
            key = path.rsplit("/", 1)[1]
            self.files[key]["bytes"] = fields["bytes"]
            return 200, b"", ("x-encrypted-param", key)
        assert headers["iLink-App-Id"] == "bot" and headers["iLink-App-ClientVersion"].isdigit()
        assert verb == "GET" or headers["AuthorizationType"] == "ilink_bot_token" and base64.b64decode(headers["X-WECHAT-UIN"]).isdigit()
        self.polls += method == "get_qrcode_status"
        if method == "get_qrcode_status" and self.polls == 2:
            return 524, b"<html>A timeout occurred</html>"
        if "qrcode" in method:
            return 200, self.log_in(method, fields)
        if headers.get("authorization") != f"Bearer {self.token}":
            return 200, {"errcode": -14, "errmsg": "session timeout"}
        assert fields["base_info"]["channel_version"]
        if method == "getupdates":
            cursor = int(fields["get_updates_buf"] or 0)
            self.unacknowledged = {number: event for number, event in self.unacknowledged.items() if number > cursor}
            if not self.poll(30, lambda: self.unacknowledged):
                return None
            return 200, {"msgs": list(self.unacknowledged.values()), "get_updates_buf": str(max(self.unacknowledged, default=""))}
        if method == "getuploadurl":
            self.files[fields["filekey"]] = fields
            return 200, {"upload_full_url": f"http://{self.host}/upload/{fields['filekey']}"}
        if method == "sendmessage":
            return self.letter(fields["msg"])
        self.facts["connections"] += method == "msg/notifystart"
        self.facts["typing"] += method == "sendtyping" and fields["typing_ticket"] == "ticket"
        return 200, {"ret": 0, "typing_ticket": "ticket"}

    def log_in(self, method, fields):
        if method == "get_bot_qrcode":
            self.codes += 1
            return {"qrcode": f"code{self.codes}", "qrcode_img_content": f"http://{self.host}/q/code{self.codes}"}
        if fields["qrcode"] == "code1":
            return {"status": "expired"}
        if fields.get("verify_code") != "1234":
            return {"status": "need_verifycode"}
        return {"status": "confirmed", "bot_token": self.token, "ilink_bot_id": "bot", "baseurl": f"http://{self.host}", "ilink_user_id": "7"}

    def letter(self, message):
        user, item = message["to_user_id"], message["item_list"][0]
        text = item["text_item"]["text"] if item["type"] == 1 else self.uploaded(item["file_item"])
        fault, context = self.fault(user), self.contexts[user]
        if fault == "throttle":
            return 429, b"", ("Retry-After", 2)
        if fault == "down":
            return 502, b"Bad Gateway"
        context[1] = 0 if fault else context[1]
        if message["context_token"] != context[0] or not context[1] or len(text) > 4000:
            return 200, {"ret": -2}
        context[1] -= 1
        return 200, {"message_id": int(self.post(user, None, text, {}, message))}

    def uploaded(self, item):
        facts, key = self.files[item["media"]["encrypt_query_param"]], base64.b64decode(item["media"]["aes_key"]).decode()
        decrypt = ENCRYPT.replace("Cipher", "Decipher").replace(KEY, key)
        content = subprocess.run(["node", "-e", decrypt], input=facts["bytes"], capture_output=True, check=True).stdout
        assert (facts["rawfilemd5"], facts["filesize"], facts["aeskey"]) == (hashlib.md5(content).hexdigest(), len(facts["bytes"]), key)
        return f"file {item['file_name']}: {content.decode()}"
