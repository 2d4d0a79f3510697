"""Finds stray whitespace around a ConfigMap's or Secret's value that a container takes as a variable.

`echo password | base64` and `--from-file` keep the line end, and nothing in kubectl's output shows it. No
finding and no fix holds the value.
"""

import codecs
from collections.abc import Iterator

from podgraft.diagnose.values.surroundings import Surroundings
from podgraft.diagnose.wording import name_of, reference
from podgraft.kube.codes import Code
from podgraft.kube.commands import kubectl
from podgraft.kube.config import ConfigRef, config_content, env_sources
from podgraft.kube.fields.paths import Key, Path, format_path
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, containers, dig, display_name, pod_template

_NAMES = {
    b"\r\n": "a Windows line end",
    b"\n": "a line end",
    b"\r": "a carriage return",
    b"\t": "a tab",
    b" ": "a space",
}


def _stray(value: bytes) -> str:
    """What is amiss, as a clause. Text of several lines and JSON may end in any way."""
    core = value.strip()
    if value.startswith(codecs.BOM_UTF8):
        return "starts with a byte order mark"
    if not core or core == value or b"\n" in core or core[:1] in b"{[":
        return ""
    if value.rstrip() != value:
        return (
            f"ends with {next((name for end, name in _NAMES.items() if value.endswith(end)), 'whitespace')}"
        )
    return f"starts with {_NAMES.get(value[:1], 'whitespace')}"


def _taken_keys(container: Obj, around: Surroundings) -> dict[str, tuple[ConfigRef, str, Path]]:
    """For each variable that ends up with a source's value: the source, the key, and where it is taken."""
    taken: dict[str, tuple[ConfigRef, str, Path]] = {}
    for ref, prefix in env_sources(container):
        config = around.configs.get(ref) or {}
        for key in (*(config.get("data") or ()), *(config.get("stringData") or ())):
            taken[f"{prefix}{key}"] = ref, key, ("envFrom",)
    for variable in container.get("env") or ():
        name = variable.get("name")
        taken.pop(name, None)
        for kind, field in (("ConfigMap", "configMapKeyRef"), ("Secret", "secretKeyRef")):
            if selector := dig(variable, "valueFrom", field):
                taken[name] = ConfigRef(kind, selector.get("name")), selector.get("key"), ("env", Key(name))
    return taken


def stray_whitespace(obj: Obj, around: Surroundings, asked: str = "") -> Iterator[Finding]:
    """Each key once. `asked` narrows it to the keys that give that variable."""
    contents: dict[ConfigRef, dict[str, bytes]] = {}
    told = set()
    for field, container in containers(pod_template(obj) or {}):
        for name, (ref, key, path) in _taken_keys(container, around).items():
            # In a file, the key may be of any type. The validator reports that.
            if not isinstance(key, str):
                continue
            if not (config := around.configs.get(ref)) or asked not in ("", name) or (ref, key) in told:
                continue
            if ref not in contents:
                contents[ref] = config_content(config)
            if stray := _stray(value := contents[ref].get(key, b"")):
                told.add((ref, key))
                # A list of options or a sentence is split at whitespace anyway.
                is_word = len(value.split()) == 1
                severity = Severity.WARNING if is_word or asked else Severity.NOTE
                message = f"The value of {key} in {ref.kind} {ref.name} {stray}, which the variable gets too."
                place = format_path(("spec", field, Key(container["name"]), *path))
                fix = _fix(config, key, value)
                yield Finding(Code.SUSPECT_VALUE, severity, display_name(obj), place, message, fix)


def _fix(config: Obj, key: str, value: bytes) -> str:
    at_source = "write it without that: `printf %s` in place of `echo`, and `|-` in place of `|` in YAML"
    core = value.removeprefix(codecs.BOM_UTF8).strip()
    is_plain = core.isascii() and core.decode().isprintable() and b" " not in core
    if not (dig(config, "metadata", "uid") and is_plain) or config.get("immutable"):
        return at_source
    # The value goes through pipes only, so it shows neither here nor in the list of processes.
    is_secret = config["kind"] == "Secret"
    template = f'go-template={{{{index .data "{key}"{" | base64decode" if is_secret else ""}}}}}'
    encode = "base64 | tr -d '\\n'" if is_secret else "sed 's/[\\\\\"]/\\\\&/g'"
    steps = [
        kubectl(config, "get", reference(config), "-o", template),
        "LC_ALL=C tr -cd '[:graph:]'",
        encode,
        f"""sed 's/.*/{{"data":{{"{key}":"&"}}}}/'""",
        kubectl(config, "patch", config["kind"].lower(), name_of(config), "--patch-file=/dev/stdin"),
    ]
    return f"{' | '.join(steps)}\nthen restart the pods. At its source, {at_source}"
