"""Prints the processor time of one plan for each case in a JSON file. It uses only the public API."""

import json
import sys
import time
from pathlib import Path

from podgraft import Target, parse_graft, plan


def microseconds(case):
    grafts = [parse_graft(document) for document in case["grafts"]]
    targets = [Target(pod) for pod in case["pods"]]
    start = time.process_time()
    results = [plan(grafts, target).result for target in targets]
    return (time.process_time() - start) * 1e6 / len(targets), results[0]


if __name__ == "__main__":
    cases = json.loads(Path(sys.argv[1]).read_text())
    print(json.dumps({name: min(microseconds(case)[0] for _ in range(3)) for name, case in cases.items()}))
    print(
        json.dumps({name: microseconds(case | {"pods": case["pods"][:1]})[1] for name, case in cases.items()})
    )
