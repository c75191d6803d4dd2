"""The web view: pages rendered on the server, over the same calls as every other surface."""
