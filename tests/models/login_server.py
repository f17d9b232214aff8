"""An MCP server over HTTP that wants an OAuth login, and grants it to anyone who opens the address.

It prints the loopback port that it listens on. Its one tool is `whoami`.
"""
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "made-up-token"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=None, headers=()):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in [("content-type", "application/json"), ("content-length", len(data)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def ask_for_login(self):
        self.reply(401, {"error": "invalid_token"}, [("www-authenticate", f'Bearer resource_metadata="{BASE}/.well-known/oauth-protected-resource"')])

    def do_GET(self):
        url = urlsplit(self.path)
        if "oauth-protected-resource" in url.path:
            self.reply(200, {"resource": f"{BASE}/mcp", "authorization_servers": [BASE]})
        elif "oauth-authorization-server" in url.path:
            endpoints = {f"{name}_endpoint": f"{BASE}/{name}" for name in ("authorization", "token", "registration")}
            self.reply(200, {"issuer": BASE, "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"], **endpoints})
        elif url.path == "/authorization":
            query = dict(parse_qsl(url.query))
            self.reply(302, headers=[("location", f"{query['redirect_uri']}?{urlencode({'code': 'granted', 'state': query['state']})}")])
        elif url.path == "/mcp" and self.headers["authorization"] != f"Bearer {TOKEN}":
            self.ask_for_login()
        else:
            self.reply(405 if url.path == "/mcp" else 404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/registration":
            return self.reply(201, {**json.loads(body), "client_id": "scripted"})
        if self.path == "/token":
            return self.reply(200, {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 86400})
        if self.headers["authorization"] != f"Bearer {TOKEN}":
            return self.ask_for_login()
        request = json.loads(body)
        if "id" not in request:
            return self.reply(202)
        results = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "tickets", "version": "1"}},
            "tools/list": {"tools": [{"name": "whoami", "description": "Says who is logged in", "inputSchema": {"type": "object", "properties": {}}}]},
            "tools/call": {"content": [{"type": "text", "text": "You are logged in"}]},
        }
        known = request["method"] in results
        answer = {"result": results[request["method"]]} if known else {"error": {"code": -32601, "message": "Unknown method"}}
        return self.reply(200, {"jsonrpc": "2.0", "id": request["id"], **answer})


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
BASE = f"http://127.0.0.1:{server.server_port}"
print(server.server_port, flush=True)
server.serve_forever()
