"""Another team's tower, on the official Python SDK: the seven basic tools, over HTTP. It prints its port."""

import json
import socket
import sys
from datetime import datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("basic", log_level="ERROR")
calls = []


def note(tool, args):
    calls.append({"tool": tool, "args": args, "id": str(uuid4()), "at": datetime.now().isoformat()})
    Path(sys.argv[2]).write_text(json.dumps(calls))
    return calls[-1]["id"]


def last(tool):
    return next((call for call in reversed(calls) if call["tool"] == tool), None)


@server.tool()
def project_lookup(path: str, remote: str | None = None) -> dict[str, Any]:
    project = last("project_register")
    return {"project_id": project and project["id"]}


@server.tool()
def project_register(name: str, path: str, description: str | None = None, remote: str | None = None) -> dict[str, Any]:
    return {"project_id": note("project_register", locals())}


@server.tool()
def checkpoint_save(project_id: str, execution_id: str, state: dict, phase: str | None = None, task: str | None = None) -> dict[str, Any]:
    return {"checkpoint_id": note("checkpoint_save", locals())}


@server.tool()
def checkpoint_load(project_id: str, checkpoint_id: str | None = None) -> dict[str, Any]:
    saved = last("checkpoint_save")
    return {"state": saved["args"]["state"], "checkpoint_id": saved["id"], "created_at": saved["at"]} if saved else {"state": None}


@server.tool()
def progress_update(project_id: str, execution_id: str, phase: str, task: str, status: str, message: str) -> dict[str, Any]:
    return {"id": note("progress_update", locals())}


@server.tool()
def activity_log(project_id: str, execution_id: str, message: str) -> str:
    return json.dumps({"id": note("activity_log", locals())})


@server.tool()
def cost_record(project_id: str, execution_id: str, model: str, input_tokens: int, output_tokens: int, cost: float | None = None) -> dict[str, Any]:
    return {"id": note("cost_record", locals())}


listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
