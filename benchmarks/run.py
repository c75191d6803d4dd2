"""Run the benchmarks, all or the named ones, and print a Markdown table."""

import sys

import claims
import commands
import fleets
import growth
import harness
import leases
import peers
import resources
import scale
import servers
import shipping
import transfers
import worktrees

BENCHMARKS = (
    *(worktrees.django, worktrees.linux, worktrees.dependencies, worktrees.listing),
    *(commands.commands, resources.masking, resources.idle, leases.handover, scale.scale),
    *(growth.growth, growth.views, peers.peers, claims.claims),
    *(shipping.land, shipping.conflicts, fleets.fleet, transfers.transfers),
    *(servers.servers, servers.board),
)


def main(names: list[str]) -> None:
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    if set(names) - known.keys():
        sys.exit(f"choose from: {' '.join(known)}")
    harness.install()
    print("| What | commission | Baseline | Result | Target |\n|---|--:|--:|--:|--:|")
    for name in names or known:
        for row in known[name]():
            target = row.target if row.met else f"**missed**: {row.target}"
            print(f"| {row.what} | {row.ours} | {row.theirs} | {row.result} | {target} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
