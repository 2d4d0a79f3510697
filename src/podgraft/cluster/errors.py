"""The ways in which a request can fail. They are our own types, so the HTTP library stays replaceable."""

from podgraft.kube.errors import AccessError, PodgraftError
from podgraft.kube.objects import Obj, dig


class UnreachableError(AccessError):
    """No answer came, because the connection or TLS failed or the request timed out."""


class ApiError(PodgraftError):
    """The API server answered with an error. `request` reads like `patch deployments.apps shop/web`."""

    def __init__(self, request: str, status: int, body: Obj) -> None:
        self.request = request
        self.status = status
        self.reason = str(body.get("reason") or "")
        self.message = str(body.get("message") or f"HTTP status {status}")
        self.details: Obj = body.get("details") or {}
        self.continuation = str(dig(body, "metadata", "continue") or "")
        super().__init__(f"cannot {request}: {self.message}")


class NotFoundError(ApiError):
    """There is no such object, or no such resource."""


class ConflictError(ApiError):
    """The object changed since it was read, or exists already."""


class GoneError(ApiError):
    """A resourceVersion or a list's continuation has expired."""


class InvalidError(ApiError):
    """The request or the object it would make is not valid."""


class RejectedError(ApiError):
    """Admission refused the object: a quota, Pod Security, a policy or a webhook."""


class TooManyRequestsError(ApiError):
    """The server is overloaded, or a disruption budget holds an eviction back."""


class ForbiddenError(ApiError, AccessError):
    """The user lacks the right."""


class UnauthorizedError(ApiError, AccessError):
    """The credentials were not accepted."""


class UnavailableError(ApiError, AccessError):
    """The API server is starting or stopping, or a proxy cannot reach it."""


_BY_STATUS: dict[int, type[ApiError]] = {
    400: InvalidError,
    401: UnauthorizedError,
    404: NotFoundError,
    409: ConflictError,
    410: GoneError,
    413: InvalidError,
    422: InvalidError,
    429: TooManyRequestsError,
    502: UnavailableError,
    503: UnavailableError,
    504: UnavailableError,
}


def api_error(request: str, status: int, body: Obj) -> ApiError:
    if status == 401 and body.get("message") == "Unauthorized":
        body = body | {"message": "Unauthorized: the credentials are wrong or have expired. Log in again."}
    if status != 403:
        return _BY_STATUS.get(status, ApiError)(request, status, body)
    # Authorization and admission share the status and the reason. Only the wording tells them apart.
    message = str(body.get("message"))
    denied = body.get("kind") != "Status" or ('User "' in message and '" cannot ' in message)
    return (ForbiddenError if denied else RejectedError)(request, status, body)


def is_transient(error: BaseException) -> bool:
    """Whether the same request may well succeed a little later."""
    if isinstance(error, ApiError):
        return error.status == 429 or error.status >= 500
    return isinstance(error, UnreachableError)
