"""A fleet works through the backlog unattended.

`machine` decides what to do next, and `outcomes` whose fault a setback was. Neither does I/O. `engine` feeds the
machine facts and carries out its actions, in one process that runs no hook and no agent.

Each step of a task is a command of its own, in `steps`, which can be repeated. All that a fleet must not
forget is in the store and the state file, so another can resume its work.
"""
