"""Docker Compose tells stacks apart by project name, so each workspace needs its own."""

from commission.workspace.contract import hookimpl


@hookimpl
def commission_variables() -> dict[str, str]:
    # The folder's name is also Compose's default, so a plain `cd` there reaches the same containers.
    return {"COMPOSE_PROJECT_NAME": "{folder}"}
