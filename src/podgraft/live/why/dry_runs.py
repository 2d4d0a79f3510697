"""Asks the API server, by dry runs that store nothing, what admission would do to a pod now."""

from msgspec.structs import replace

from podgraft.cluster import resources
from podgraft.cluster.client import Client
from podgraft.cluster.errors import ApiError, ConflictError, ForbiddenError, NotFoundError, UnreachableError
from podgraft.diagnose.why.inputs import WhyInputs
from podgraft.diagnose.why.rules.new_pod import differences, is_refused_for_everyone, pod_to_try, resubmitted
from podgraft.diagnose.why.variables import winner
from podgraft.diagnose.wording import name_of, namespace_of, quoted
from podgraft.kube.errors import AccessError
from podgraft.kube.objects import Obj
from podgraft.live.snapshot import SnapshotReader

_NEW_POD = "what a pod made now would get"


class DryRuns:
    """The dry runs of one `why`. One that cannot be made is noted in `reader`."""

    def __init__(self, client: Client, reader: SnapshotReader) -> None:
        self._client, self._reader = client, reader
        self._refusal = ""

    async def update_refusal(self, pod: Obj | None) -> str:
        """The API server's refusal of an update that changes nothing, if it gives one."""
        if pod is None:
            return ""
        request = self._client.patch(resources.PODS, name_of(pod), namespace_of(pod), {}, dry_run=True)
        try:
            await self._reader.if_allowed(
                request, "whether the pod can be updated", "patch pods (for a dry run)"
            )
        except (ConflictError, NotFoundError):
            pass
        except ApiError as error:
            if isinstance(error, AccessError):
                raise
            return error.message
        return ""

    async def with_new_pods(self, inputs: WhyInputs) -> WhyInputs:
        """Add the pod that would be made now. If it differs, add a second, which tells chance from change."""
        if (pod := pod_to_try(inputs)) is None:
            return inputs
        # Of a variable that the template sets, the user is not waiting for admission to give it.
        is_needed = not (inputs.variable and winner(inputs.definitions(inputs.template)))
        if (first := await self._create(pod, is_needed=is_needed)) is None:
            # While pods are wanting, the controller meets the refusal itself, and the rollout reports it.
            is_news = (
                inputs.workload["kind"] != "Pod"
                and len(inputs.by_revision.current) >= inputs.by_revision.desired
            )
            return replace(inputs, new_pod_refusal=self._refusal if is_news else "")
        tried = replace(inputs, new_pods=[first])
        if not differences(tried):
            return tried
        second = await self._create(pod)
        return inputs if second is None else replace(inputs, new_pods=[first, second])

    async def with_readmitted(self, inputs: WhyInputs) -> WhyInputs:
        """Add what admission makes of a running pod, sidecars included, when it is submitted again."""
        pod = await self._create(resubmitted(inputs.current_pods[0])) if inputs.new_pods else None
        return replace(inputs, readmitted=pod)

    async def _create(self, pod: Obj, *, is_needed: bool = True) -> Obj | None:
        try:
            # Pod Security's warnings are about the template, and are not what was asked.
            return await self._client.create(resources.PODS, pod, dry_run=True, warnings=[])
        except ForbiddenError:
            if is_needed:
                self._reader.skip(_NEW_POD, "needs the right to try a new pod: create pods (for a dry run)")
        except ApiError as error:
            if is_refused_for_everyone(error.message):
                self._refusal = error.message
            else:
                # The first line only: a diff may follow, with whatever values a webhook put in.
                self._reader.skip(
                    _NEW_POD, f"the dry run was refused: {quoted(error.message.splitlines()[0])}"
                )
        except UnreachableError as error:
            self._reader.skip(_NEW_POD, quoted(error))
        return None
