"""The startup probe, which checks that the sidecar's socket answers.

It runs every second until it passes, so it imports nothing heavy.
"""

import socket
import sys
from pathlib import Path


def probe(path: Path) -> int:
    """0 if the sidecar serves at `path`. The socket is put there only once it does."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(3)
        try:
            connection.connect(str(path))
        except OSError as error:
            print(f"podgraft: nothing answers at {path}: {error.strerror or error}", file=sys.stderr)
            return 1
    return 0
