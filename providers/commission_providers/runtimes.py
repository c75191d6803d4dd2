"""The coding agents that commission recognises."""

from commission.workspace.contract import Runtime, hookimpl


@hookimpl
def commission_runtimes() -> list[Runtime]:
    return [
        # CLAUDECODE is also set in the terminals of people who have its IDE extension.
        Runtime(
            name="claude",
            markers=["CLAUDE_CODE_CHILD_SESSION", "CLAUDE_PID"],
            session=["CLAUDE_PID"],
            also_sets=["CLAUDECODE"],
        ),
        Runtime(name="codex", markers=["CODEX_THREAD_ID"], session=["CODEX_THREAD_ID"]),
        Runtime(name="gemini", markers=["GEMINI_CLI"]),
        Runtime(name="cursor", markers=["CURSOR_AGENT"]),
        Runtime(name="opencode", markers=["OPENCODE", "OPENCODE_PID"], session=["OPENCODE_PID"]),
    ]
