"""Scripted Responses API (SSE) server for driving the real Codex CLI offline.

usage: responses.py LOGFILE        (prints its loopback port; every request body is appended to LOGFILE)

The newest user message that holds directives is the script. One tool call is sent per response.
  RUN: shell               exec_command            ESCALATE: shell   same, asking to leave the sandbox
  WRITE: path :: text      apply_patch, add file   EDIT: path :: old :: new     DELETE: path
  CALL: [ns/]name {json}   any function tool       JS: source        code-mode `exec` cell
  SAY: text                assistant message       THINK: text       reasoning summary
  SLEEP: seconds           stall the stream        CUT: [times]      drop the stream half way
  FAIL: status [times] [error code [reset]]        HTTP error (always, unless times > 0); a limit resets at that Unix time
  SSEFAIL: code            response.failed event
A literal \\n in WRITE and SAY text is a newline. Models that are only offered the code-mode `exec` tool
get RUN/WRITE/EDIT/DELETE wrapped in JavaScript automatically.
It lists two models, unless the key is `no-list`; listing refuses the key `wrong-key`.
"""
import collections, json, re, sys, threading, time, uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DIRECTIVE = re.compile(r"^(RUN|ESCALATE|WRITE|EDIT|DELETE|CALL|JS|SAY|THINK|SLEEP|CUT|FAIL|SSEFAIL):[ ]?(.*)$", re.M)
TOOLS = {"RUN", "ESCALATE", "WRITE", "EDIT", "DELETE", "CALL", "JS"}
attempts, lock = collections.Counter(), threading.Lock()


def text_of(item):
    content = item.get("content") or []
    return content if isinstance(content, str) else "\n".join(c.get("text", "") for c in content)


def next_steps(items):
    """(script text, directives for this response)."""
    for i in reversed(range(len(items))):
        if items[i].get("role") != "user":
            continue
        text = text_of(items[i])
        if "CONTEXT CHECKPOINT COMPACTION" in text[:200]:
            return text, [("SAY", "Summary of earlier work.")]
        script = DIRECTIVE.findall(text)
        if not script:
            continue
        done = sum(x.get("type") in ("function_call", "custom_tool_call") and
                   x.get("call_id", "").startswith("call_scripted") for x in items[i:])
        groups = [[]]
        for step in script:
            groups[-1].append(step)
            if step[0] in TOOLS:
                groups.append([])
        steps = groups[done] if done < len(groups) else []
        if not any(k in TOOLS or k == "SAY" for k, _ in steps):
            steps = steps + [("SAY", "Done.")]
        return text, steps
    return "", [("SAY", "Done.")]


def tool_item(kind, arg, code_mode):
    call_id = "call_scripted" + uuid.uuid4().hex[:8]
    custom = lambda name, src: {"type": "custom_tool_call", "call_id": call_id, "name": name, "input": src}
    if kind == "JS":
        return custom("exec", arg)
    if kind in ("WRITE", "EDIT", "DELETE"):
        p = arg.split(" :: ")
        if kind == "WRITE":
            hunk = f"*** Add File: {p[0]}\n" + "".join(f"+{l}\n" for l in p[1].split("\\n"))
        elif kind == "EDIT":
            hunk = f"*** Update File: {p[0]}\n@@\n-{p[1]}\n+{p[2]}\n"
        else:
            hunk = f"*** Delete File: {p[0]}\n"
        patch = f"*** Begin Patch\n{hunk}*** End Patch\n"
        if code_mode:
            return custom("exec", f"text(await tools.apply_patch({json.dumps(patch)}))")
        return custom("apply_patch", patch)
    if kind == "CALL":
        name, _, args = arg.partition(" ")
    else:
        name, args = "exec_command", {"cmd": arg}
        if kind == "ESCALATE":
            args.update(sandbox_permissions="require_escalated", justification="Needs to leave the sandbox.")
        args = json.dumps(args)
        if code_mode:
            return custom("exec", f"text(await tools.exec_command({args}))")
    namespace, _, name = name.rpartition("/")
    item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": args or "{}"}
    return {**item, "namespace": namespace} if namespace else item


def tool_names(body):
    tools = list(body.get("tools") or [])
    for item in body.get("input", []):  # newer models get their tools as an input item
        tools += item.get("tools") or []
    return {t.get("name") or t.get("type") for x in tools for t in [x] + (x.get("tools") or [])}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def log(self, body):
        with lock, open(sys.argv[1], "a") as f:
            f.write(json.dumps({"t": time.time(), "method": self.command, "path": self.path, "keys": self.headers.get("authorization"), "body": body}) + "\n")

    def error(self, status, code="scripted", reset=None):
        data = json.dumps({"error": {"message": f"scripted {status}", "type": code, "code": code, "resets_at": reset and int(reset)}}).encode()
        self.send_response(status)
        for k, v in (("used-percent", "100"), ("window-minutes", "300"), ("reset-at", reset)) if reset else ():
            self.send_header("x-codex-primary-" + k, v)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def event(self, kind, **fields):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def do_GET(self):
        self.log(None)
        key = self.headers.get("authorization", "")
        if "wrong-key" in key:
            return self.error(401, "invalid_api_key")
        if self.path != "/v1/models" or "no-list" in key:
            return self.error(404, "not_found")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": [{"id": "scripted-large"}, {"id": "scripted-small"}]}).encode())

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.log(body)
        if not self.path.endswith("/responses"):
            return self.error(404, "not_found")
        if "input" not in body:
            return self.error(400, "missing_required_parameter")
        try:
            self.respond(body)
        except (BrokenPipeError, ConnectionResetError):
            pass

    def respond(self, body):
        script, steps = next_steps(body["input"])
        key = (body.get("prompt_cache_key"), script, str(steps))
        attempts[key] += 1
        active = lambda times: int(times) == 0 or attempts[key] <= int(times)
        for kind, arg in steps:
            a = arg.split()
            if kind == "FAIL" and active(a[1] if len(a) > 1 else 0):
                return self.error(int(a[0]), *a[2:])
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        for k, v in (("used-percent", "12.5"), ("window-minutes", "300"), ("reset-at", "1900000000")):
            self.send_header("x-codex-primary-" + k, v)
        self.end_headers()
        rid = "resp_" + uuid.uuid4().hex[:8]
        self.event("response.created", response={"id": rid})
        names = tool_names(body)
        for kind, arg in steps:
            iid = uuid.uuid4().hex[:8]
            message = {"type": "message", "id": "msg_" + iid, "role": "assistant", "content": []}
            if kind == "SLEEP":
                time.sleep(float(arg))
            elif kind == "CUT" and active(arg or 0):
                self.event("response.output_item.added", item=message)
                return self.event("response.output_text.delta", delta="half a sen")
            elif kind == "SSEFAIL":
                return self.event("response.failed", response={"id": rid, "error": {"code": arg, "message": "scripted"}})
            elif kind == "SAY":
                arg = arg.replace("\\n", "\n")
                self.event("response.output_item.added", item=message)
                for word in re.findall(r"\S+\s*", arg):
                    self.event("response.output_text.delta", delta=word)
                self.event("response.output_item.done", item={**message, "content": [{"type": "output_text", "text": arg}]})
            elif kind == "THINK":
                item = {"type": "reasoning", "id": "rs_" + iid, "summary": []}
                self.event("response.output_item.added", item=item)
                self.event("response.reasoning_summary_text.delta", item_id=item["id"], delta=arg, summary_index=0)
                self.event("response.reasoning_summary_text.done", item_id=item["id"], text=arg, summary_index=0)
                self.event("response.output_item.done", item={**item, "summary": [{"type": "summary_text", "text": arg}]})
            elif kind in TOOLS:
                self.event("response.output_item.done", item=tool_item(kind, arg, "exec" in names and "exec_command" not in names))
        usage = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 200}, "output_tokens": 50,
                 "output_tokens_details": {"reasoning_tokens": 10}, "total_tokens": 1050}
        self.event("response.completed", response={"id": rid, "usage": usage})


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
