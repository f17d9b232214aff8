"""Scripted server for OpenAI chat completions and Gemini (stdlib only).  usage: chat.py LOGFILE

It prints the loopback port that it listens on, and appends each request to LOGFILE.
The newest user text holding directives is the script; one step per model call:
  RUN: shell      READ: path      WRITE: path :: text      EDIT: path :: old :: new      (\\n is a newline)
  TOOL: name {json}      the tool whose name ends so
  SAY: text              ends the turn
  FAIL: status           HTTP error
"""
import json, re, sys, uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DIRECTIVE = re.compile(r"^(RUN|READ|WRITE|EDIT|TOOL|SAY|FAIL): ?(.*)$", re.M)
NAMES = {"RUN": ["bash", "run_shell_command", "terminal"], "READ": ["read", "read_file"],
         "WRITE": ["write", "write_file"], "EDIT": ["edit", "replace", "patch"]}

def call(kind, arg, tools):
    """Offers each argument under every agent's name for it, and keeps those that the tool has."""
    if kind == "TOOL":
        ending, _, arguments = arg.partition(" ")
        return next((name for name in tools if name.endswith(ending)), ending), json.loads(arguments or "{}")
    name = next(name for name in NAMES[kind] if name in tools)
    path, old, new = ([part.replace("\\n", "\n") for part in arg.split(" :: ")] + ["", ""])[:3]
    offered = {"command": arg, "description": "scripted"} if kind == "RUN" else {
        "filePath": path, "file_path": path, "path": path, "content": old, "oldString": old, "old_string": old,
        "newString": new, "new_string": new, "mode": "replace", "instruction": "scripted"}
    return name, {key: value for key, value in offered.items() if key in tools[name]}

def step(messages, tools):
    """`messages` are (role, text, number of tool results)."""
    scripts = [at for at, (role, text, _) in enumerate(messages) if role == "user" and DIRECTIVE.search(text)]
    if not scripts or not tools: return "SAY", "ok"
    steps, done = DIRECTIVE.findall(messages[scripts[-1]][1]), sum(results for *_, results in messages[scripts[-1] + 1:])
    kind, arg = steps[done] if done < len(steps) else ("SAY", "done")
    return (kind, arg) if kind in ("SAY", "FAIL") else ("CALL", call(kind, arg, tools))

class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_): pass
    def reply(self, code, value):
        body = json.dumps(value).encode()
        self.send_response(code); self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body))); self.end_headers(); self.wfile.write(body)
    def stream(self, chunks, end=b""):
        self.send_response(200); self.send_header("content-type", "text/event-stream"); self.end_headers()
        self.wfile.write("".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode() + end)
    def do_GET(self):
        if self.path == "/v1/models": self.reply(200, {"data": [{"id": "scripted", "context_length": 128000}]})
        elif self.path == "/v1beta/models": self.reply(200, {"models": [{"name": "models/scripted"}]})
        else: self.reply(404, {})
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        keys = f"{self.headers.get('authorization')} {self.headers.get('x-goog-api-key')}"
        with open(sys.argv[1], "a") as log: log.write(json.dumps({"path": self.path, "keys": keys, "body": body}) + "\n")
        if "chat/completions" in self.path: self.openai(body)
        elif "countTokens" in self.path: self.reply(200, {"totalTokens": 100})
        elif "enerateContent" in self.path: self.gemini(body)
        else: self.reply(404, {})
    def openai(self, body):
        text = lambda content: content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content or [])
        tools = {tool["function"]["name"]: tool["function"].get("parameters", {}).get("properties", {}) for tool in body.get("tools") or []}
        kind, value = step([(one["role"], text(one.get("content")), one["role"] == "tool") for one in body["messages"]], tools)
        if kind == "FAIL": return self.reply(int(value), {"error": {"message": f"scripted {value}", "type": "invalid_request_error"}})
        message, finish = {"role": "assistant", "content": value}, "stop"
        if kind == "CALL":
            function = {"name": value[0], "arguments": json.dumps(value[1])}
            calls = [{"index": 0, "id": "call_" + uuid.uuid4().hex[:12], "type": "function", "function": function}]
            message, finish = {"role": "assistant", "tool_calls": calls}, "tool_calls"
        head = {"id": uuid.uuid4().hex, "created": 1, "model": body.get("model")}
        usage = {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020}
        if not body.get("stream"):
            return self.reply(200, {**head, "choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage})
        self.stream([{**head, "choices": [{"index": 0, "delta": message}]},
                     {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage}], b"data: [DONE]\n\n")
    def gemini(self, body):
        message = lambda one: (one.get("role"), "\n".join(part.get("text", "") for part in one["parts"]), sum("functionResponse" in part for part in one["parts"]))
        declared = [function for tool in body.get("tools") or [] for function in tool.get("functionDeclarations", [])]
        tools = {one["name"]: (one.get("parametersJsonSchema") or one.get("parameters") or {}).get("properties", {}) for one in declared}
        kind, value = step([message(one) for one in body["contents"]], tools)
        if kind == "FAIL": return self.reply(int(value), {"error": {"code": int(value), "message": f"scripted {value}"}})
        if "json" in str(body.get("generationConfig", {}).get("responseMimeType")): kind, value = "SAY", "{}"
        part = {"functionCall": {"name": value[0], "args": value[1]}} if kind == "CALL" else {"text": value}
        answer = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
                  "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 20, "totalTokenCount": 1020}}
        self.stream([answer]) if "stream" in self.path else self.reply(200, answer)

server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
