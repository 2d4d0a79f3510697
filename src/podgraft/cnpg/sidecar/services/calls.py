"""Helpers for all services: they decode a request's Cluster, and turn errors into gRPC statuses."""

import functools
from collections.abc import Callable
from threading import Event
from typing import Any, TypeVar

import grpc
import msgspec

from podgraft.cnpg.sidecar.errors import DamagedError, RefusedError
from podgraft.kube.errors import InputError, PodgraftError
from podgraft.kube.objects import Obj
from podgraft.runtime.logs import Log

Method = TypeVar("Method", bound=Callable[..., Any])

# The status travels in a header, and a long one makes the caller drop the whole answer.
_MESSAGE_BYTES = 2000

log = Log(__name__)


class AbsentError(PodgraftError):
    """The store itself said that it has no such file. PostgreSQL may take this for the end of WAL."""


_CODES = {
    AbsentError: grpc.StatusCode.NOT_FOUND,
    InputError: grpc.StatusCode.INVALID_ARGUMENT,
    RefusedError: grpc.StatusCode.FAILED_PRECONDITION,
    DamagedError: grpc.StatusCode.DATA_LOSS,
}


def reporting_errors(method: Method) -> Method:
    @functools.wraps(method)
    def wrapper(self: object, request: object, context: grpc.ServicerContext) -> Any:
        try:
            return method(self, request, context)
        except (PodgraftError, OSError) as error:
            codes = (code for kind, code in _CODES.items() if isinstance(error, kind))
            code, message = next(codes, grpc.StatusCode.UNAVAILABLE), str(error)
            report = log.debug if isinstance(error, AbsentError) else log.error
            report("a call failed", call=method.__qualname__, error=message)
        except Exception as error:
            log.exception("a call failed unexpectedly", call=method.__qualname__)
            code, message = grpc.StatusCode.INTERNAL, f"{type(error).__name__}; see the sidecar's log"
        return context.abort(code, message.encode(errors="replace")[:_MESSAGE_BYTES].decode(errors="ignore"))

    return wrapper  # type: ignore[return-value]


def decode(definition: bytes, kind: str) -> Obj:
    try:
        # Go clients leave the kind out.
        return {**msgspec.json.decode(definition or b"{}", type=dict), "kind": kind}
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"the request's {kind} is not a JSON object: {error}") from None


def optional_flag(request: Any, name: str) -> bool | None:
    return getattr(request, name) if request.HasField(name) else None


def cancellation(context: grpc.ServicerContext) -> Event:
    """An event that is set when the caller goes away."""
    event = Event()
    if not context.add_callback(event.set):
        event.set()
    return event
