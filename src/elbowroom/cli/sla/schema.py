"""`elbowroom sla schema`."""

from elbowroom.cli import output


def run(*, json: output.Json = False) -> None:
    """Print the JSON Schema of scenario files."""
    from elbowroom import sla

    output.print_json(sla.json_schema())
