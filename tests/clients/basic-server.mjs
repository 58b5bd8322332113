// Another team's tower, on the official TypeScript SDK: the seven basic tools, with strict arguments.
//
// Usage: basic-server.mjs stdio|http STATE_FILE [TOOL_TO_LEAVE_OUT]
// Over HTTP it has sessions, replies in events, and prints its port. POST /forget ends every session.
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const require = createRequire(`${process.env.AUTOPILOT_TEST_TOOLS}/`);
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
const { z } = require("zod");

const [transport, file, missing] = process.argv.slice(2);
const calls = existsSync(file) ? JSON.parse(readFileSync(file)) : [];
const last = (tool) => calls.findLast((call) => call.tool === tool);
const text = z.string();
const flight = { project_id: z.uuid(), execution_id: z.uuid() };

const tools = {
  project_lookup: [{ path: text, remote: text.optional() }, () => ({ project_id: last("project_register")?.id ?? null })],
  project_register: [
    { name: text, path: text, description: text.optional(), remote: text.optional() },
    (id) => ({ project_id: id }),
  ],
  checkpoint_save: [
    { ...flight, state: z.looseObject({}), phase: text.optional(), task: text.optional(), name: text.optional() },
    (id) => ({ checkpoint_id: id }),
  ],
  checkpoint_load: [{ project_id: z.uuid(), checkpoint_id: text.optional() }, () => {
    const saved = last("checkpoint_save");
    return { state: saved?.args.state ?? null, checkpoint_id: saved?.id, created_at: saved?.at };
  }],
  progress_update: [{ ...flight, phase: text, task: text, status: text, message: text }, (id) => ({ id })],
  activity_log: [{ ...flight, message: text }, (id) => ({ id })],
  cost_record: [
    { ...flight, model: text, input_tokens: z.int(), output_tokens: z.int(), cost: z.number().optional() },
    () => ({ id: calls.length }),
  ],
};

function build() {
  const server = new McpServer({ name: "basic", version: "1" });
  for (const [tool, [shape, result]] of Object.entries(tools).filter(([tool]) => tool !== missing)) {
    server.registerTool(tool, { inputSchema: z.strictObject(shape) }, (args) => {
      const id = randomUUID();
      calls.push({ tool, args, id, at: new Date().toISOString() });
      writeFileSync(file, JSON.stringify(calls));
      return { content: [{ type: "text", text: JSON.stringify(result(id)) }] };
    });
  }
  return server;
}

if (transport === "stdio") {
  console.log("Ready!");
  await build().connect(new StdioServerTransport());
} else {
  const sessions = new Map();
  const http = createServer(async (request, response) => {
    if (request.url === "/forget") return sessions.clear(), response.end();
    const id = request.headers["mcp-session-id"];
    if (id && !sessions.has(id)) return response.writeHead(404).end();
    const session = sessions.get(id) ?? new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, session),
    });
    if (!id) await build().connect(session);
    await session.handleRequest(request, response);
  });
  http.listen(0, "127.0.0.1", () => console.log(http.address().port));
}
