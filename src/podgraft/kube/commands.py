"""Builds the shell commands that fixes print.

A fix is pasted as it stands. If the user chose a cluster with `--context` or `--kubeconfig`, a command
without those flags would go to another cluster, so every command that talks to one is built here.
"""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from podgraft.kube.objects import Obj, dig

# A context variable, so that the many rules which print a command need not each be handed the flags.
_CLUSTER_FLAGS: ContextVar[Sequence[str]] = ContextVar("cluster_flags", default=())


@contextmanager
def with_cluster_flags(flags: Sequence[str]) -> Iterator[None]:
    """Every command built inside the block, or in a task started there, carries these flags."""
    token = _CLUSTER_FLAGS.set(flags)
    try:
        yield
    finally:
        _CLUSTER_FLAGS.reset(token)


def command(program: str, obj: Obj | None, *words: str) -> str:
    """A command to copy, in the namespace of `obj` if it has one. Every word is quoted for a shell."""
    namespace = dig(obj, "metadata", "namespace")
    scope = ("-n", namespace) if namespace else ()
    return shlex.join([*program.split(), *_CLUSTER_FLAGS.get(), *scope, *words])


def kubectl(obj: Obj | None, *words: str) -> str:
    return command("kubectl", obj, *words)
