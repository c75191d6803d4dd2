"""Watching over what runs on this machine: agents' leases, the daemon, fleets, and what a crash left behind."""
