"""Keeping the MutatingWebhookConfiguration. Every replica follows it, and the leader writes it."""

import asyncio
import base64
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from podgraft.cluster.client import Client
from podgraft.cluster.errors import ConflictError
from podgraft.cluster.resources import MUTATING_WEBHOOKS
from podgraft.cluster.retry import retry_delay
from podgraft.delivery.settings import SETTINGS, ServeSettings, settings_text
from podgraft.kube.errors import PodgraftError
from podgraft.kube.objects import Obj, dig
from podgraft.runtime.informer import CacheKey, Informer
from podgraft.runtime.logs import Log
from podgraft.runtime.owned_objects import find_or_create
from podgraft.runtime.tasks import wait_for_event
from podgraft.server.registration.anchors import AnnouncedAnchor, announced_anchors, live_anchors
from podgraft.server.registration.build import Endpoint, Registration, build_registration
from podgraft.server.state.watched import ClusterView, Listener

log = Log(__name__)

# AKS would otherwise edit every namespaceSelector, and we would edit it back.
_ANNOTATIONS = {"admissions.enforcer/disabled": "true"}
_CHECK_SECONDS = 1.0
# Each write makes every API server compile the registration anew, so a burst of grafts shares one.
_PAUSE_SECONDS = 0.25


class InForce(NamedTuple):
    """What the API server has been told."""

    spec_versions: frozenset[tuple[str, int]] = frozenset()
    unenforced: dict[str, str] = {}  # noqa: RUF012
    # Why the last write failed.
    error: str = ""


class _Observed(NamedTuple):
    """What a replica keeps of the stored registration."""

    webhooks: list[Obj]
    anchors: dict[str, AnnouncedAnchor]
    settings: str | None


class RegistrationSync(Listener):
    """Follows the registration, and in the leader writes it whenever grafts or certificates change."""

    def __init__(
        self, client: Client, view: ClusterView, name: str, owner: str | None, endpoint: Endpoint
    ) -> None:
        self.in_force = InForce()
        self._client, self._view = client, view
        self._name, self._owner, self._endpoint = name, owner, endpoint
        self._settings = settings_text(
            ServeSettings(
                excluded_namespaces=tuple(sorted(view.excluded)),
                helper_image=view.facts(None).helper_image,
                read_secrets=view.reads_secrets,
                namespaced_cel=view.namespaced_cel,
            )
        )
        self._changed = asyncio.Event()
        self._bundle = b""
        self._observed: _Observed | None = None
        self.watch: Informer[_Observed] = Informer(
            client,
            MUTATING_WEBHOOKS,
            lambda registration: _Observed(
                registration.get("webhooks") or [],
                announced_anchors(registration),
                dig(registration, "metadata", "annotations", SETTINGS),
            ),
            fields=f"metadata.name={name}",
            on_change=self._seen,
        )
        view.listeners.append(self)

    def graft_changed(self, key: CacheKey) -> None:
        self._changed.set()

    def serving_changed(self, key: CacheKey) -> None:
        self._changed.set()

    def facts_changed(self, namespace: str) -> None:
        if not namespace:
            self._changed.set()

    def trusts(self, anchor: bytes) -> bool:
        return anchor in self._bundle

    def announced(self) -> dict[str, AnnouncedAnchor] | None:
        """The replicas' trust anchors, or None until a leader has written the registration."""
        return self._observed.anchors if self._observed and self._observed.webhooks else None

    async def keep(self, own_bundle: Callable[[], bytes], on_change: Callable[[], None]) -> NoReturn:
        """`on_change` is called when `in_force` changes."""

        def bundle() -> bytes:
            own = own_bundle()
            others = live_anchors(self._observed.anchors if self._observed else {})
            return own + b"".join(anchor for anchor in others if anchor not in own)

        self.in_force, failures = InForce(), 0
        while True:
            self._changed.clear()
            trusted, before = bundle(), self.in_force
            try:
                self.in_force, failures = await self._write(trusted), 0
            except ConflictError:
                failures += 1
            except PodgraftError as error:
                log.warning("cannot write the registration", reason=str(error))
                self.in_force, failures = before._replace(error=str(error)), failures + 1
            if self.in_force != before:
                on_change()
            await asyncio.sleep(retry_delay(failures) if failures else _PAUSE_SECONDS)
            while (
                not failures
                and bundle() == trusted
                and not await wait_for_event(self._changed, _CHECK_SECONDS)
            ):
                pass

    async def _write(self, bundle: bytes) -> InForce:
        stored = list(self._view.stored.values())

        def build(match_conditions: bool) -> Registration:
            excluded = self._view.excluded
            return build_registration(
                stored, self._endpoint, bundle, excluded, match_conditions=match_conditions
            )

        wanted = build(self._view.match_conditions)
        seen = self._observed
        if not seen or (seen.webhooks, seen.settings) != (wanted.webhooks, self._settings):
            live = await find_or_create(self._client, MUTATING_WEBHOOKS, self._name, None, self._owner)
            annotations = live["metadata"].setdefault("annotations", {})
            has_settings = annotations.get(SETTINGS) == self._settings
            annotations.update(_ANNOTATIONS | {SETTINGS: self._settings})
            if _has_conditions(wanted.webhooks) and not await self._keeps_conditions(live, wanted.webhooks):
                wanted = build(False)
            if wanted.webhooks != live.get("webhooks") or not has_settings:
                await self._client.update(MUTATING_WEBHOOKS, live | {"webhooks": wanted.webhooks})
                log.info("wrote the registration", name=self._name, webhooks=len(wanted.webhooks))
        return InForce(frozenset(item.spec_version for item in stored), wanted.unenforced)

    async def _keeps_conditions(self, live: Obj, webhooks: list[Obj]) -> bool:
        """With their gate off they are dropped, and an entry that fails closed would block far more."""
        tried = await self._client.update(MUTATING_WEBHOOKS, live | {"webhooks": webhooks}, dry_run=True)
        return _has_conditions(tried["webhooks"])

    def _seen(self, key: CacheKey, old: _Observed | None, new: _Observed | None) -> None:
        self._observed, webhooks = new, new.webhooks if new else []
        self._bundle = (
            base64.b64decode(dig(webhooks[0], "clientConfig", "caBundle") or "") if webhooks else b""
        )
        self._changed.set()


def _has_conditions(webhooks: list[Obj]) -> bool:
    return any("matchConditions" in webhook for webhook in webhooks)
