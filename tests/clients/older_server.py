"""Another team's tower on no SDK, as the tools' reference describes it.

Usage: older_server.py http|stdio REVISION [events] [sessions] [strict]
Over HTTP it prints its port, and a GET gives the number of open sessions. On stdio it keeps its
checkpoint in ~/kept.json, which it writes only once its input has ended.
"""

import json
import sys
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

transport, revision, *options = sys.argv[1:]
ID, AT = str(uuid.uuid4()), "2026-03-01T09:30:00Z"
state, sessions = None, set()


def save(arguments):
    global state
    state = arguments["state"]
    return {"checkpoint_id": ID}


def load(_):
    return {"state": state, "checkpoint_id": ID, "created_at": AT}


TOOLS = {
    "project_lookup": lambda _: {"project_id": ID},
    "checkpoint_save": save,
    "checkpoint_load": load,
    "checkpoint_list": lambda _: {"checkpoints": [load(_)]},
    "activity_list": lambda _: {"entries": [{"at": AT, "kind": "activity", "message": "reviewed"}]},
}


def answer(request):
    params = request["params"]
    if request["method"] == "tools/list":
        outcome = {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}}
    elif request["method"] == "tools/call":
        text = json.dumps(TOOLS[params["name"]](params["arguments"]))
        outcome = {"result": {"content": [{"type": "text", "text": text}]}}
    elif "strict" in options and params["protocolVersion"] != revision:
        outcome = {"error": {"code": -32602, "message": "Unsupported", "data": {"supported": [revision]}}}
    else:
        info = {"name": "older", "version": "1"}
        outcome = {"result": {"protocolVersion": revision, "capabilities": {"tools": {}}, "serverInfo": info}}
    return {"jsonrpc": "2.0", "id": request["id"], **outcome}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body="", kind="application/json", session=None):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        if session:
            self.send_header("Mcp-Session-Id", session)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        self.reply(200, str(len(sessions)))

    def do_DELETE(self):
        sessions.remove(self.headers["Mcp-Session-Id"])
        self.reply(200)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if request["method"] != "initialize":
            if self.headers["Mcp-Protocol-Version"] != revision:
                return self.reply(400)
            if "sessions" in options and self.headers["Mcp-Session-Id"] not in sessions:
                return self.reply(404)
        if "id" not in request:
            return self.reply(202)
        response, session = answer(request), None
        if "sessions" in options and "serverInfo" in response.get("result", {}):
            sessions.add(session := str(uuid.uuid4()))
        if "events" not in options:
            return self.reply(200, json.dumps(response), session=session)
        data = "".join(f"data:{line}\r\n" for line in json.dumps(response, indent=1).splitlines())
        ignored = "\ufeff: hello\n\ndata\r\rid: 1\nid: 2\nretry: soon\ntrace: 1\n"
        self.reply(200, f"{ignored}{data}\r\n", "text/event-stream", session)


if transport == "http":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
for request in map(json.loads, sys.stdin):
    if "id" in request:
        print(json.dumps(answer(request)), flush=True)
(Path.home() / "kept.json").write_text(json.dumps(state))
