"""Reads the environment and the `subPath` files of running containers, for `why --exec`."""

import asyncio

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ApiError, ForbiddenError, UnreachableError
from podgraft.diagnose.why.inputs import Inside, WhyInputs
from podgraft.diagnose.why.rules.configs import containers_to_read, sub_path_files
from podgraft.diagnose.wording import name_of, namespace_of, quoted
from podgraft.kube.objects import Obj
from podgraft.live.snapshot import SnapshotReader

# A process started by exec gets the environment that the container was created with. Process 1 would not
# do: it may be the pause container's, or the node's.
_ENVIRONMENT_READERS = (("cat", "/proc/self/environ"), ("env", "-0"))


async def look_inside(client: Client, reader: SnapshotReader, inputs: WhyInputs) -> list[Inside]:
    """Nothing, unless the question asks for it. What cannot be read is noted in `reader`."""
    if not inputs.question.look_inside:
        return []
    places = containers_to_read(inputs)
    if not places:
        reader.skip("the running container", "run this again once a container is running")
    requests = (_read(client, reader, *place, with_files=not inputs.variable) for place in places)
    found = await asyncio.gather(
        *(reader.if_allowed(each, "the running container", "get and create pods/exec") for each in requests)
    )
    return [inside for inside in found if inside is not None]


async def _read(
    client: Client, reader: SnapshotReader, pod: Obj, container: Obj, *, with_files: bool
) -> Inside | None:
    async def output(*command: str) -> bytes | None:
        try:
            result = await client.exec(name_of(pod), namespace_of(pod), container["name"], command)
        except ForbiddenError:
            raise
        except (ApiError, UnreachableError) as error:
            failures.append(str(error))
            return None
        return None if result.status else result.stdout

    failures: list[str] = []
    for command in _ENVIRONMENT_READERS:
        if (raw := await output(*command)) is not None:
            break
    else:
        other = [failure for failure in failures if "executable file not found" not in failure]
        remedy = quoted(other[0]) if other else "needs `cat` or `env` in the image"
        reader.skip(f"the inside of container {container['name']}", remedy)
        return None
    pairs = (entry.partition("=") for entry in raw.decode(errors="replace").split("\0") if entry)
    files = {}
    for file in sub_path_files(pod, container) if with_files else ():
        if (data := await output("cat", "--", file.path)) is None:
            reader.skip(file.path, "needs `cat` in the image, and the permission to read the file")
        else:
            files[file.path] = data
    return Inside(pod, container, {name: value for name, _, value in pairs}, files)
