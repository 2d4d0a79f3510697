"""When to replace a self-made certificate, so that no client ever meets one that it does not trust.

The next certificate is made, and put in the trust bundle, a whole period before it is served. The last
one stays in the bundle for a period after, for replicas that switch late.
"""

import base64
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from podgraft.kube.errors import InputError
from podgraft.runtime.certificates import KeyPair, self_signed


class Keyring(NamedTuple):
    """The certificate that is served now, the next one, and the one before."""

    current: KeyPair
    upcoming: KeyPair
    # A certificate without its key.
    retired: bytes = b""

    @property
    def bundle(self) -> bytes:
        """What clients must trust."""
        return self.current.cert + self.upcoming.cert + self.retired

    def to_data(self) -> dict[str, str]:
        """The `data` of a Secret."""
        files = {
            "tls.crt": self.current.cert,
            "tls.key": self.current.key,
            "next.crt": self.upcoming.cert,
            "next.key": self.upcoming.key,
            "ca.crt": self.bundle,
        }
        return {name: base64.b64encode(content).decode() for name, content in files.items()}

    @classmethod
    def from_data(cls, data: Mapping[str, str]) -> Self | None:
        """None for a Secret that is empty or damaged."""
        try:
            files = {name: base64.b64decode(text) for name, text in data.items()}
            current = KeyPair.checked(files["tls.crt"], files["tls.key"])
            upcoming = KeyPair.checked(files["next.crt"], files["next.key"])
            return cls(current, upcoming, files["ca.crt"].removeprefix(current.cert + upcoming.cert))
        except (KeyError, ValueError, InputError):
            return None


def advance(
    ring: Keyring | None,
    hosts: Sequence[str],
    lifetime: timedelta,
    now: datetime,
    trusted: Callable[[bytes], bool],
) -> Keyring:
    """The keyring that should be stored at `now`, which is `ring` itself while nothing is due.

    `trusted` tells whether clients have had time to learn a certificate.
    """

    def usable(pair: KeyPair) -> bool:
        return pair.expires > now and pair.hosts.issuperset(hosts)

    def fresh() -> KeyPair:
        return self_signed(hosts, lifetime, now)

    if ring is None:
        return Keyring(fresh(), fresh())
    if not usable(ring.current):
        # Waiting for clients to learn the next one would protect nobody.
        return Keyring(ring.upcoming if usable(ring.upcoming) else fresh(), fresh(), ring.current.cert)
    if not usable(ring.upcoming):
        return ring._replace(upcoming=fresh())
    # A certificate is upcoming for a third of its life and current for a third. The rest allows for delays.
    period = min(lifetime, ring.current.expires - ring.current.issued) / 3
    due = now >= min(ring.upcoming.issued + period, ring.current.expires - period)
    if due and trusted(ring.upcoming.cert):
        return Keyring(ring.upcoming, fresh(), ring.current.cert)
    return ring
