// Preloaded into the conformance suite, which has no option for a token: adds ours to its requests.
import http from "node:http";
import { subscribe } from "node:diagnostics_channel";
import { syncBuiltinESMExports } from "node:module";

const authorization = `Bearer ${process.env.MCP_TOKEN}`;
subscribe("undici:request:create", ({ request }) => request.addHeader("authorization", authorization));

const send = http.request;
http.request = (...args) => send(...args).setHeader("authorization", authorization);
syncBuiltinESMExports();
