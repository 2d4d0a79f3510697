"""Lists the texts in a container's spec that may refer to variables, and the variables that it defines."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from podgraft.diagnose.template_drift import PROBES
from podgraft.diagnose.values.surroundings import Surroundings
from podgraft.kube.config import config_content, env_sources
from podgraft.kube.fields.paths import Key, Path, Position
from podgraft.kube.objects import Obj, dig


class ContainerText(NamedTuple):
    """A variable's value, or one word of a command."""

    value: str
    # Inside the container: by identity for a finding, and by index for a patch.
    path: Path
    position: Position
    # All the words of its command. Empty for a variable.
    words: tuple[str, ...] = ()


def texts(container: Obj) -> Iterator[ContainerText]:
    for index, variable in enumerate(container.get("env") or ()):
        if isinstance(value := variable.get("value"), str) and "$" in value:
            yield ContainerText(value, ("env", Key(variable.get("name"))), ("env", index, "value"))
    actions: list[Path] = [(probe,) for probe in PROBES if probe in container]
    actions += [("lifecycle", hook) for hook in container.get("lifecycle") or ()]
    commands: list[list[Path]] = [[("command",), ("args",)]]
    commands += [[(*action, "exec", "command")] for action in actions]
    for parts in commands:
        lists: list[tuple[Path, Any]] = [(path, dig(container, *path) or ()) for path in parts]
        words = tuple(str(word) for _, part in lists for word in part)
        for path, part in lists:
            for index, word in enumerate(part):
                if isinstance(word, str) and "$" in word:
                    yield ContainerText(word, path, (*path, index), words)


def defined_names(container: Obj, around: Surroundings) -> tuple[set[str], bool]:
    """The names that `env` and `envFrom` define, and whether every source could be read."""
    names = {variable.get("name") for variable in container.get("env") or ()}
    sources = env_sources(container)
    for ref, prefix in sources:
        if config := around.configs.get(ref):
            names.update(f"{prefix}{key}" for key in config_content(config))
    return names, all(ref in around.configs for ref, _ in sources)
