"""The records and files that this machine keeps of its workspaces."""
