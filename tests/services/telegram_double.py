"""Telegram's Bot API."""
import json
import time

from double import Service


def refusal(code, words, **more):
    return code, {"ok": False, "error_code": code, "description": words, **more}


def user(sender):
    return {"id": int(sender), "is_bot": False, "first_name": f"User {sender}"}


def chat(number):
    return {"id": int(number), "type": "private" if int(number) > 0 else "supergroup"}


class Double(Service):
    pace, late = 1, []

    def bot(self):
        return {"id": 2 if self.token == "another" else 1, "is_bot": True, "first_name": "Pilot", "username": "pilot_bot"}

    def say(self, text, sender, files, order):
        message = {"message_id": self.next_id(), "date": int(time.time()), "from": user(sender), "chat": chat(-100 if order.get("group") else sender)}
        message["caption" if files else "text"] = "@pilot_bot " * bool(order.get("mention")) + text
        if order.get("quote"):
            message["reply_to_message"] = {"message_id": 1, "date": 1, "from": self.bot(), "chat": message["chat"], "text": order["quote"]}
        message["message_id"] = order.get("id", message["message_id"])
        message |= {"media_group_id": order["album"]} if "album" in order else {}
        for file in files:
            key = self.keep(file)
            facts = {"file_id": key, "file_unique_id": key}
            message |= {
                "image": {"photo": [{"file_id": "small", "file_unique_id": "s", "width": 1, "height": 1}, {**facts, "width": 9, "height": 9}]},
                "file": {"document": {**facts, "file_name": file.get("name")}},
            }[file["kind"]]
        (self.late.append if order.get("late") else self.deliver)({"message": message})

    def press(self, message, data, sender):
        pressed = {"message_id": int(message["id"]), "date": int(time.time()), "chat": chat(message["chat"])}
        self.deliver({"callback_query": {"id": str(self.next_id()), "from": user(sender), "message": pressed, "chat_instance": "1", "data": data}})

    def answer(self, _, path, fields, headers):
        if path.startswith(f"/file/bot{self.token}/"):
            return self.download(path.rsplit("/", 1)[1])
        if not path.startswith(f"/bot{self.token}/"):
            return refusal(401, "Unauthorized")
        method, result = path.rsplit("/", 1)[1], True
        if method == "getMe":
            self.facts["connections"] += 1
            result = self.bot()
        elif method == "getUpdates":
            self.unacknowledged = {number: event for number, event in self.unacknowledged.items() if number >= int(fields.get("offset", 0))}
            if not self.poll(float(fields.get("timeout", 0)), lambda: self.unacknowledged):
                return None
            result = [{"update_id": number, **event} for number, event in self.unacknowledged.items()]
            self.late and self.deliver(self.late.pop(0))
        elif method == "getFile":
            result = {"file_id": fields["file_id"], "file_unique_id": "u", "file_path": f"documents/{fields['file_id']}"}
        elif method == "sendChatAction":
            self.facts["typing"] += 1
        elif method == "sendDocument":
            posted = self.post_file(fields["chat_id"], fields.get("message_thread_id"), *fields["document"])
            result = {"message_id": int(posted), "date": int(time.time()), "chat": chat(fields["chat_id"])}
        elif method in ("sendMessage", "editMessageText"):
            return self.letter(fields)
        return 200, {"ok": True, "result": result}

    def letter(self, fields):
        markup, text = fields.get("reply_markup", {}), fields["text"]
        rows = (json.loads(markup) if isinstance(markup, str) else markup).get("inline_keyboard", [])
        buttons, fault = {button["text"]: button["callback_data"] for row in rows for button in row}, self.fault(str(fields["chat_id"]))
        if fault == "throttle":
            return refusal(429, "Too Many Requests: retry after 2", parameters={"retry_after": 2})
        if fault == "down":
            return 502, b"<html>Bad Gateway</html>"
        if fault or not 0 < len(text.strip().encode("utf-16-le")) <= 2 * 4096 or any(len(data.encode()) > 64 for data in buttons.values()):
            return refusal(400, "Bad Request: message is too long")
        posted = self.edit(fields["message_id"], text, buttons, fields) if "message_id" in fields else self.post(fields["chat_id"], fields.get("message_thread_id"), text, buttons, fields)
        return 200, {"ok": True, "result": {"message_id": int(posted), "date": int(time.time()), "chat": chat(fields["chat_id"]), "text": text}}
