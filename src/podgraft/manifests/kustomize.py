"""Finds the kustomizations that read a file. It builds nothing, and follows local paths only."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj, dig
from podgraft.manifests.documents import split
from podgraft.manifests.files import read_files

_FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_INPUT_FIELDS = ("resources", "bases", "components", "patches", "patchesStrategicMerge")


class Kustomization(NamedTuple):
    """One kustomization file, as it is written."""

    folder: Path
    fields: Obj

    def entries(self, field: str) -> list[Any]:
        value = self.fields.get(field)
        return value if isinstance(value, list) else []

    def inputs(self) -> Iterator[Path]:
        """The files and folders that it reads."""
        for field in _INPUT_FIELDS:
            for entry in self.entries(field):
                if isinstance(name := dig(entry, "path") or entry, str) and name.isprintable():
                    yield _absolute(self.folder / name)


class Kustomizations:
    """The kustomizations beside and above some files, and all that those include."""

    def __init__(self, file_names: Iterable[str]) -> None:
        self._by_folder: dict[Path, Kustomization | None] = {}
        self._readers: dict[Path, list[Path]] = {}
        self._inputs: dict[Path, list[Path]] = {}
        self._builds: dict[tuple[Path, ...], list[Kustomization]] = {}
        pending = [folder for name in file_names for folder in _absolute(Path(name)).parents]
        while pending:
            if (folder := pending.pop()) not in self._by_folder:
                found = self._by_folder[folder] = _read(folder)
                for path in found.inputs() if found else ():
                    self._readers.setdefault(path, []).append(folder)
                    self._inputs.setdefault(folder, []).append(path)
                    pending.append(path)

    def building(self, file_name: str) -> list[Kustomization]:
        """Every kustomization of every build that reads this file."""
        readers = tuple(self._readers.get(_absolute(Path(file_name)), ()))
        if readers not in self._builds:
            folders = _reachable(_reachable(readers, self._readers.get), self._inputs.get)
            self._builds[readers] = [found for folder in folders if (found := self._by_folder[folder])]
        return self._builds[readers]


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _reachable(start: Iterable[Path], neighbours: Callable[[Path], list[Path] | None]) -> set[Path]:
    seen, pending = set(), list(start)
    while pending:
        if (path := pending.pop()) not in seen:
            seen.add(path)
            pending += neighbours(path) or ()
    return seen


def _read(folder: Path) -> Kustomization | None:
    """One that cannot be read counts as absent, so its files are checked as they are."""
    for path in (folder / name for name in _FILE_NAMES):
        with suppress(InputError, OSError):
            for file in read_files([str(path)]) if path.is_file() else ():
                for located in (each for document in split(file) for each in document.contents()):
                    if isinstance(located.object, dict):
                        return Kustomization(folder, located.object)
    return None
