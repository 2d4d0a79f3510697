"""Serves and calls the protocol's gRPC services, going by their descriptors in place of generated stubs.

That works because each .proto file holds one service, and every method is unary.
"""

from types import ModuleType
from typing import Any

import grpc


def _service(protocol: ModuleType) -> Any:
    (service,) = protocol.DESCRIPTOR.services_by_name.values()
    return service


def add_service(server: grpc.Server | grpc.aio.Server, protocol: ModuleType, implementation: object) -> None:
    """Serve the methods of `protocol` that `implementation` has, under their names in the .proto file."""
    service = _service(protocol)
    handlers = {
        method.name: grpc.unary_unary_rpc_method_handler(
            getattr(implementation, method.name),
            request_deserializer=getattr(protocol, method.input_type.name).FromString,
            response_serializer=getattr(protocol, method.output_type.name).SerializeToString,
        )
        for method in service.methods
        if hasattr(implementation, method.name)
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service.full_name, handlers)])


def call(
    channel: grpc.Channel, protocol: ModuleType, name: str, /, timeout: float | None = None, **fields: Any
) -> Any:
    """Call one method with a request made of `fields`, and return the reply."""
    service = _service(protocol)
    method = service.methods_by_name[name]
    request = getattr(protocol, method.input_type.name)
    invoke = channel.unary_unary(
        f"/{service.full_name}/{name}",
        request_serializer=request.SerializeToString,
        response_deserializer=getattr(protocol, method.output_type.name).FromString,
    )
    return invoke(request(**fields), timeout=timeout)
