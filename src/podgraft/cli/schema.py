"""Print the JSON Schema of a Graft, so that an editor can complete and check graft files."""

import argparse
import json

from podgraft.engine.graft.json_schema import json_schema

EXAMPLES = """\
podgraft schema > graft.schema.json"""


def configure(parser: argparse.ArgumentParser) -> None:
    """The command has no options."""


def run(args: argparse.Namespace) -> int:
    print(json.dumps(json_schema(), indent=2))
    return 0
