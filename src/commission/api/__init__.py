"""What the surfaces share: the table of operations, tokens, a server's stores, and backups as files and pages."""
