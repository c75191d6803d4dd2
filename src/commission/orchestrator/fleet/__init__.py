"""A fleet works through the backlog unattended.

`machine` makes every decision, and does no I/O. `engine` feeds it facts and carries out its actions, in one
process that runs no hook and no agent. Each step of a task is a command of its own, in `steps`, which can be
repeated. All that a fleet must not forget is in the store and the state file, so another can resume its work.
"""
