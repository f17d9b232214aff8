"""An MCP server on stdio whose two tools each ask the user, and then tell what they got."""
import json
import sys

FIELDS = {"region": {"region": {"type": "string", "enum": ["eu", "us"]}}, "confirm": {}}
MESSAGES = {"region": "Which region?", "confirm": "Drop the table?"}
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}},
    "tools/list": {"tools": [{"name": name, "description": name, "inputSchema": {"type": "object"}} for name in FIELDS]},
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "tools/call":
        name = request["params"]["name"]
        schema = {"type": "object", "properties": FIELDS[name]}
        send(id=name, method="elicitation/create", params={"message": MESSAGES[name], "requestedSchema": schema})
        reply = next(message for message in map(json.loads, sys.stdin) if message.get("id") == name)["result"]
        told = f"{reply['action']} {(reply.get('content') or {}).get('region')}"
        send(id=request["id"], result={"content": [{"type": "text", "text": told}]})
    elif "id" in request:
        send(id=request["id"], result=RESULTS.get(request["method"], {}))
