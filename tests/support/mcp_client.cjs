// The TypeScript SDK's client, driven by lines of JSON: a method of the client, and its argument.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function main([first, ...rest]) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(
    first.startsWith("http")
      ? new StreamableHTTPClientTransport(new URL(first), { requestInit: { headers: { Authorization: `Bearer ${rest[0]}` } } })
      : new StdioClientTransport({ command: first, args: rest, env: process.env }),
  );
  client.countTokens = (text) => require("gpt-tokenizer").countTokens(text);
  for await (const line of require("readline").createInterface({ input: process.stdin })) {
    const [method, argument] = JSON.parse(line);
    const answer = Promise.resolve(client[method](argument ?? undefined));
    console.log(JSON.stringify(await answer.catch((error) => ({ failed: error.code }))));
  }
  await client.close();
}

main(process.argv.slice(2));
