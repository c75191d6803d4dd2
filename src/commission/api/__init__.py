"""What the HTTP API, the MCP server and the web view share."""
