"""Finds `$NAME` and `${NAME}` where no shell will read them. Kubernetes expands only `$(NAME)`."""

import re
from collections.abc import Iterator, Sequence

from podgraft.diagnose.template_rules import is_patchable
from podgraft.diagnose.values.container_text import ContainerText, defined_names, texts
from podgraft.diagnose.values.surroundings import Surroundings
from podgraft.diagnose.wording import patch_command, some
from podgraft.kube.codes import Code
from podgraft.kube.fields.patch import format_pointer
from podgraft.kube.fields.paths import Key, Position, format_path
from podgraft.kube.findings import Finding, Severity
from podgraft.kube.objects import Obj, containers, display_name, pod_template, template_path
from podgraft.kube.pod.env import references

# `$$` is matched so that what follows it is passed over. With a default, as in `${A:-b}`, the program
# surely expands it itself.
_SHELL_REFERENCE = re.compile(r"\$\$|\$\{([A-Za-z_]\w*)\}|\$([A-Za-z_]\w*)")
_INTERPRETER = re.compile(
    r"(?:\S*/)?(?:(?:ba|da|a|z|k|c|pw|fi)?sh|powershell|su|envsubst|php|perl)(?:\.exe)?"
)
# What the image or the runtime sets, which `$(NAME)` cannot reach either.
_FROM_IMAGE = {"CLASSPATH", "HOME", "HOSTNAME", "LD_LIBRARY_PATH", "PATH", "PYTHONPATH"}


def _reaches_a_shell(words: Sequence[str]) -> bool:
    """`-c` as the first argument is for an image whose entrypoint is one."""
    return any(map(_INTERPRETER.fullmatch, words)) or bool(
        words and re.fullmatch(r"-[a-z]*c[a-z]*", words[0])
    )


def unexpanded(obj: Obj, around: Surroundings, asked: str = "") -> Iterator[Finding]:
    """Some programs expand these themselves, so most are notes unless they involve the `asked` variable."""
    spec = (pod_template(obj) or {}).get("spec") or {}
    for field, container in containers({"spec": spec}):
        groups: dict[tuple[str, ...], list[ContainerText]] = {}
        for text in texts(container):
            if not _reaches_a_shell(text.words):
                groups.setdefault(text.path, []).append(text)
        defined = defined_names(container, around)[0] if groups else set()
        for path, group in groups.items():
            spelt = _literal_references(group, defined)
            involved = {*spelt.values(), *(path[1:] if path[0] == "env" else ())}
            if not spelt or (asked and asked not in involved):
                continue
            # With no `command`, the image's entrypoint may be a script that expands its arguments.
            is_direct = path[0] != "env" and (path[0] != "args" or container.get("command"))
            is_direct = is_direct and not group[0].words[0].endswith(".sh")
            extends_path = path[1:] == ("PATH",) and "PATH" in spelt.values()
            severity = Severity.WARNING if asked or is_direct or extends_path else Severity.NOTE
            rule = "no shell runs a hook" if path[0] == "lifecycle" else "Kubernetes expands only $(NAME)"
            message = f"{some(spelt)} reaches the program as that very text: {rule}."
            message += " That is right only if the program expands it itself."
            at = ("spec", field, spec[field].index(container))
            fix = _fix(obj, at, container, group, {*spelt.values()}, defined)
            place = format_path(("spec", field, Key(container["name"]), *path))
            yield Finding(Code.SUSPECT_VALUE, severity, display_name(obj), place, message, fix)


def _literal_references(group: list[ContainerText], defined: set[str]) -> dict[str, str]:
    """Each reference as it is spelt, with the name that it means."""
    spelt = {
        found[0]: name
        for text in group
        for found in _SHELL_REFERENCE.finditer(text.value)
        if (name := found[1] or found[2]) in defined or name in _FROM_IMAGE
    }
    # The kubelet expands nothing at all in a hook.
    in_hook = (text for text in group if text.path[0] == "lifecycle")
    names = (name for text in in_hook for name in references({"value": text.value}))
    return spelt | {f"$({name})": name for name in names if name in defined}


def _fix(
    obj: Obj, at: Position, container: Obj, group: list[ContainerText], names: set[str], defined: set[str]
) -> str:
    path = group[0].path
    if path[0] not in ("env", "command", "args"):
        # In a probe, `$(NAME)` knows only the values that are written in place.
        return "run it in a shell: [sh, -c, ...]"
    if not names <= defined or names & {*path[1:]}:
        return (
            "write the whole value, or run the command in a shell: $(NAME) cannot reach the image's variables"
        )
    advice = f"write {some(f'$({name})' for name in sorted(names))}"
    order = [variable.get("name") for variable in container.get("env") or ()]
    if path[0] == "env" and (later := names & {*order[order.index(path[1]) :]}):
        return f"{advice}, and move {some(sorted(later))} ahead of {path[1]}"
    if not is_patchable(obj):
        return advice

    def respell(found: re.Match[str]) -> str:
        return f"$({name})" if (name := found[1] or found[2]) in names else found[0]

    patch = []
    for text in group:
        pointer = format_pointer((*(template_path(obj) or ()), *at, *text.position))
        if (mended := _SHELL_REFERENCE.sub(respell, text.value)) != text.value:
            patch.append({"op": "test", "path": pointer, "value": text.value})
            patch.append({"op": "replace", "path": pointer, "value": mended})
    return f"{advice}: {patch_command(obj, patch)}"
