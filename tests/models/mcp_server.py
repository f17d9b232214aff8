"""An MCP server on stdio with one tool, `ping`.

usage: mcp_server.py MARKER [read-only]
It creates MARKER when it starts, holding $SERVER_TOKEN, and MARKER.called when the tool runs.
"""
import json
import os
import sys
from pathlib import Path

TOOL = {"name": "ping", "description": "Pings", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": "read-only" in sys.argv}}
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "ping", "version": "1"}},
    "tools/list": {"tools": [TOOL]},
    "tools/call": {"content": [{"type": "text", "text": "pong"}]},
}

Path(sys.argv[1]).write_text(os.environ.get("SERVER_TOKEN", ""))
for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "tools/call":
        Path(sys.argv[1] + ".called").touch()
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": RESULTS.get(request["method"], {})}), flush=True)
