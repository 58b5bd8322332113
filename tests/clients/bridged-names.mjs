// Preloaded into the conformance suite, which calls its tools by their own names: a collection lists them with a prefix.
const send = globalThis.fetch;
const bridged = (text) => text.replace(/(^|"name":")test_/, "$1bridge--s--test_");

globalThis.fetch = (url, request) => {
  if (typeof request?.body !== "string") return send(url, request);
  const headers = new Headers(request.headers);
  if (headers.has("mcp-name")) headers.set("mcp-name", bridged(headers.get("mcp-name")));
  return send(url, { ...request, headers, body: bridged(request.body) });
};
