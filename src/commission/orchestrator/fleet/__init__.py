"""A fleet works through the backlog unattended.

`engine` decides, in one process that runs no hook and no agent. Each step of a task is a command of its own, in
`steps`, which can be repeated. All that a fleet knows is in the store and the state file, so another can resume.
"""
