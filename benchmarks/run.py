"""Run the benchmarks, all or the named ones, and print their tables. With --record, put them into the docs too."""

import sys

import claims
import commands
import cycles
import fleets
import growth
import harness
import leases
import merge_queue
import peers
import report
import resources
import scale
import servers
import shipping
import survey
import transfers
import worktrees

BENCHMARKS = (
    cycles.cycle, cycles.cycle_linux, cycles.cycle_dependencies,
    worktrees.django, worktrees.linux, worktrees.dependencies, worktrees.pool, worktrees.listing, commands.commands,
    claims.claims, peers.peers, growth.growth, growth.views, transfers.transfers, servers.servers, servers.board,
    shipping.land, merge_queue.queue, shipping.conflicts, fleets.fleet, fleets.fleet_linux,
    resources.masking,
    resources.idle, leases.handover, scale.scale,
    survey.survey,
)  # fmt: skip


def main(words: list[str]) -> None:
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    names = [word for word in words if word != "--record"]
    if set(names) - known.keys():
        sys.exit(f"choose from: {' '.join(known)}")
    harness.install()
    for name in names or known:
        rows = list(known[name]())
        print(f"## {name}\n\n{report.table(rows)}\n", flush=True)
        if "--record" in words:
            report.record(name, rows)


if __name__ == "__main__":
    main(sys.argv[1:])
