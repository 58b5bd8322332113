// An official TypeScript client, driven by `tests/support/clients.rs`: one JSON order in, one JSON answer out.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(`${process.env.AUTOPILOT_TEST_TOOLS}/`);
const setup = JSON.parse(process.argv[2]);
const first = setup.major === 1;
const sdk = first
  ? Object.assign({}, ...["client/index.js", "client/stdio.js", "client/streamableHttp.js", "types.js"]
      .map((file) => require(`@modelcontextprotocol/sdk/${file}`)))
  : { ...require("@modelcontextprotocol/client"), ...require("@modelcontextprotocol/client/stdio") };

const events = [];
let answer = false;
const client = new sdk.Client({ name: "test", version: "1" }, {
  capabilities: setup.user ? { elicitation: {} } : {},
  versionNegotiation: { mode: "auto" },
  listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: () => events.push({ listChanged: true }) } },
});
if (setup.user) {
  client.setRequestHandler(first ? sdk.ElicitRequestSchema : "elicitation/create", ({ params }) => {
    events.push({ question: params.message });
    return answer ? { action: "accept", content: { confirm: true } } : { action: "decline" };
  });
}
await client.connect(setup.url
  ? new sdk.StreamableHTTPClientTransport(new URL(setup.url), {
      requestInit: { headers: { Authorization: `Bearer ${setup.token}` } },
    })
  : new sdk.StdioClientTransport({ command: setup.command, args: setup.args, env: process.env }));

const options = { onprogress: (progress) => events.push({ progress }) };
const orders = {
  tools: async () => (await client.listTools()).tools,
  call: (params) => (first ? client.callTool(params, undefined, options) : client.callTool(params, options)),
  answer: (yes) => (answer = yes),
  events: () => events.splice(0),
};
for await (const line of createInterface({ input: process.stdin })) {
  const [order, argument] = JSON.parse(line);
  try {
    console.log(JSON.stringify(await orders[order](argument)));
  } catch (error) {
    console.log(JSON.stringify({ error: { code: error.code, message: error.message } }));
  }
}
await client.close();
