"""Recognises, from its command alone, a container that will never end, such as one that sleeps for ever."""

import re

from podgraft.kube.objects import Obj

MAKE_SIDECAR = (
    "give it `restartPolicy: Always` (Kubernetes 1.29 and later),\n"
    "or add it as a Graft's sidecar, which works on any version"
)
LOWER_SIDECARS = "use classic sidecars:\npodgraft render --lower-sidecars --kube-version 1.27 FILE"

# Each must be the last thing that the script does.
_LAST_COMMAND = re.compile(
    r"(?:^|[;\n]|&&|-c )[ \t]*(?:exec )?(?:/\S{0,40}/)?"
    r"(sleep (?:infinity|inf|[0-9]{6,}|[0-9]+d)|tail (?:-n ?\S+ )?-[fF] [^\s;|&]+)"
    r"(?: ?& ?wait(?: \$!)?)?[\s;]*$"
)
_TRAP = re.compile(r"""\btrap +(?:'[^']{0,200}'|"[^"]{0,200}"|\w+)""")
_LOOP = re.compile(r"\bwhile (?:true|:)\s*[;\n]")
_WAY_OUT = re.compile(
    r"\b(?:break|exit|return|timeout|kill|set -\w*e|sh -\w*e)|&[ \t]*(?:$|\n)|done\s*\)?\s*&"
)


def endless_command(container: Obj) -> str:
    """The words that keep the container running for ever, or nothing if it may well end."""
    script = " ".join(map(str, [*(container.get("command") or ()), *(container.get("args") or ())]))
    # What a script does when it is told to stop says nothing about whether it ends by itself.
    script = _TRAP.sub("", script)
    if last := _LAST_COMMAND.search(script, max(len(script) - 200, 0)):
        return "" if re.search(r"\b(?:exit|timeout)\b", script) else last[1]
    if (loop := _LOOP.search(script)) and not _WAY_OUT.search(script):
        return loop[0].rstrip("; \n")
    return ""
