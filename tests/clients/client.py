"""The official Python client, driven by `tests/support/clients.rs`: one JSON order in, one JSON answer out."""

import json
import os
import sys

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

setup = json.loads(sys.argv[1])
events = []
answers = [False]


async def elicit(_context, params):
    events.append({"question": params.message})
    if answers[-1]:
        return types.ElicitResult(action="accept", content={"confirm": True})
    return types.ElicitResult(action="decline")


async def progress(done, total, message):
    events.append({"progress": {"progress": done, "total": total, "message": message}})


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True)


async def obey(client, order, argument):
    if order == "tools":
        return [plain(tool) for tool in (await client.list_tools()).tools]
    if order == "call":
        return plain(await client.call_tool(argument["name"], argument["arguments"], progress_callback=progress))
    if order == "answer":
        return answers.append(argument)
    return [events.pop(0) for _ in list(events)]


async def main():
    if "url" in setup:
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {setup['token']}"}, timeout=60)
        server = streamable_http_client(setup["url"], http_client=http)
    else:
        server = StdioServerParameters(command=setup["command"], args=setup["args"], env=dict(os.environ))
    async with Client(server, elicitation_callback=elicit if setup.get("user") else None) as client:
        while line := await anyio.to_thread.run_sync(sys.stdin.readline):
            try:
                answer = await obey(client, *json.loads(line))
            except MCPError as error:
                answer = {"error": {"code": error.code, "message": error.message}}
            print(json.dumps(answer), flush=True)


anyio.run(main)
