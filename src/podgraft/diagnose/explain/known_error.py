"""The type of one entry in the catalogue of error messages, and the advice that several entries share."""

import re
from collections.abc import Callable
from typing import NamedTuple

from podgraft.kube.codes import Code
from podgraft.kube.findings import Finding, Severity

NEW_POD = (
    "change the template of the pod's workload, or create the pod anew.\n"
    "If you did not ask for this, either the sender writes its own copy of the spec, or a webhook edits pods "
    "on UPDATE: `podgraft why pod/NAME` tells which."
)
FIND_WEBHOOK = "upgrade the one that drops it. List the webhooks: kubectl get mutatingwebhookconfigurations"
ASK_WHY = "podgraft why -n NAMESPACE {target}"

# The name of a Kubernetes object. It is safe in a shell, so a fix may hold it.
NAME = r"[-a-z0-9.]{1,253}"


class KnownError(NamedTuple):
    """One error message of Kubernetes or of a client, and what to say about it."""

    # A part of every match that starts with fixed text, and so is far quicker to rule out.
    clue: str
    # In both, a space stands for any white space, and every repeat is bounded, so a search takes linear
    # time. The first unnamed group that matches is the path.
    pattern: str
    code: Code
    # Format strings. They can use the pattern's named groups, and `{name}` and `{target}` for the object.
    message: str
    fix: str
    # Corrects the finding where that takes more than filling in the blanks.
    refine: Callable[[Finding, re.Match[str]], Finding] | None = None
    # It only says that something failed, so it is left out if the text also says what.
    vague: bool = False


def error(code: Code, path: str, message: str, fix: str) -> Finding:
    return Finding(code, Severity.ERROR, "", path, message, fix)


def by_identity(path: str) -> str:
    """A path of server-side apply, spelt as podgraft does: `env[name="A"]` becomes `env[A]`."""
    return re.sub(r'\[name="([^"]*)"\]', r"[\1]", path).removeprefix(".")


def without_log_tail(text: str) -> str:
    """A message less what a JSON or logfmt line, or Helm, puts after it."""
    return re.split(r'"\}\s*$|",\s?"\w+":|"\s\w+=|\s&&\s', text, maxsplit=1)[0]
