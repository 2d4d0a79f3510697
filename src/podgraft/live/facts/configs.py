"""Reading the ConfigMaps and Secrets that pods use. Only their key names and a digest are kept."""

from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ForbiddenError
from podgraft.cluster.resources import BY_KIND
from podgraft.kube.config import ConfigData, ConfigRef, config_data
from podgraft.live.preflight import LookUp

T = TypeVar("T")


class ConfigReader:
    """Reads sources for one command, each once.

    With `recheck_absent`, one that is absent is read again, as it may be on its way.
    """

    def __init__(self, client: Client, *, recheck_absent: bool = True) -> None:
        self._client, self._recheck_absent = client, recheck_absent
        self._found: dict[tuple[str, ConfigRef], ConfigData | None] = {}
        self.denied: dict[tuple[str, ConfigRef], ForbiddenError] = {}

    async def read(self, namespace: str, refs: Iterable[ConfigRef]) -> dict[ConfigRef, ConfigData | None]:
        """None for a source that does not exist. One that the user may not read is left out."""
        seen: dict[ConfigRef, ConfigData | None] = {}
        for ref in dict.fromkeys(refs):
            key = namespace, ref
            if key not in self._found and key not in self.denied:
                try:
                    if obj := await self._client.find(BY_KIND[ref.kind], ref.name, namespace):
                        self._found[key] = config_data(obj)
                    elif not self._recheck_absent:
                        self._found[key] = None
                except ForbiddenError as error:
                    self.denied[key] = error
            if key not in self.denied:
                seen[ref] = self._found.get(key)
        return seen

    async def supply(self, namespace: str, work: Callable[[LookUp], T]) -> T:
        """Run `work`, which does no I/O, again and again until all that it looks up has been read."""
        asked: set[ConfigRef] = set()
        tried: set[ConfigRef] = set()
        seen: dict[ConfigRef, ConfigData | None] = {}

        def look_up(refs: Collection[ConfigRef]) -> dict[ConfigRef, ConfigData | None]:
            asked.update(refs)
            return {ref: seen[ref] for ref in refs if ref in seen}

        while True:
            result = work(look_up)
            if asked == tried:
                return result
            seen |= await self.read(namespace, sorted(asked - tried))
            tried |= asked
