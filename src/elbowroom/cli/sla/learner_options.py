"""What `sla train` and `sla tune` share: a learner's settings as typed."""

from typing import Annotated

from cyclopts import Parameter

from elbowroom.errors import InputError

Steps = Annotated[
    int | None,
    Parameter(help="Environment steps to learn from. The default depends on the scenario."),
]
Changes = Annotated[
    list[str] | None,
    Parameter(
        name="--set", help="NAME=VALUE for any setting, such as optimizer=adagrad. Repeatable."
    ),
]


def settings_of(changes: list[str] | None, **options: object) -> dict[str, object]:
    """Gather `--set NAME=VALUE` and the options that were given."""
    settings = {name: value for name, value in options.items() if value is not None}
    for change in changes or ():
        name, equals, value = change.partition("=")
        if not equals:
            raise InputError(f'--set: "{change}" should be NAME=VALUE, such as optimizer=adagrad')
        settings[name.strip().lower().replace("-", "_")] = value.strip()
    return settings
