"""The daemon: a fork server for commands, and a supervisor for leases, pools and watches."""
