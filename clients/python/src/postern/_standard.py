"""gRPC's health and reflection services."""

import queue
from collections.abc import Iterator
from importlib import resources
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.message_factory import GetMessageClass

DECIDER = "postern.v1.DeciderService"
HEALTH = "grpc.health.v1.Health"
REFLECTION = ("grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection")


def _load() -> descriptor_pool.DescriptorPool:
    # Not the default pool, where grpcio-health-checking and grpcio-reflection put the same names.
    pool = descriptor_pool.DescriptorPool()
    descriptors = resources.files("postern").joinpath("_descriptors.binpb").read_bytes()
    for file in descriptor_pb2.FileDescriptorSet.FromString(descriptors).file:
        pool.AddSerializedFile(file.SerializeToString())
    return pool


POOL = _load()


def _message(name: str, /, **fields: object) -> Any:
    return GetMessageClass(POOL.FindMessageTypeByName(name))(**fields)


class Health:
    def __init__(self) -> None:
        self._status = "SERVING"
        self._watchers: set[queue.SimpleQueue[None]] = set()

    def shut_down(self) -> None:
        self._status = "NOT_SERVING"
        for watcher in self._watchers.copy():
            watcher.put(None)

    def check(self, request: Any, context: grpc.ServicerContext) -> Any:
        if request.service not in ("", DECIDER):
            context.abort(grpc.StatusCode.NOT_FOUND, "unknown service")
        return self._report(request)

    def watch(self, request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        woken: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._watchers.add(woken)
        try:
            if self._status == "SERVING" and context.add_callback(lambda: woken.put(None)):
                yield self._report(request)
                woken.get()
            yield self._report(request)
        finally:
            self._watchers.discard(woken)

    def _report(self, request: Any) -> Any:
        status = self._status if request.service in ("", DECIDER) else "SERVICE_UNKNOWN"
        return _message("grpc.health.v1.HealthCheckResponse", status=status)


def reflect(requests: Iterator[Any], _: grpc.ServicerContext) -> Iterator[Any]:
    for request in requests:
        try:
            answer = _look_up(request)
        except KeyError:
            answer = {
                "error_response": {"error_code": grpc.StatusCode.NOT_FOUND.value[0], "error_message": "not found"}
            }
        response = request.DESCRIPTOR.file.package + ".ServerReflectionResponse"
        yield _message(response, valid_host=request.host, original_request=request, **answer)


def _look_up(request: Any) -> dict[str, object]:
    match request.WhichOneof("message_request"):
        case "list_services":
            return {"list_services_response": {"service": [{"name": name} for name in (DECIDER, HEALTH, *REFLECTION)]}}
        case "all_extension_numbers_of_type":
            name = POOL.FindMessageTypeByName(request.all_extension_numbers_of_type).full_name
            return {"all_extension_numbers_response": {"base_type_name": name}}
        case "file_by_filename":
            file = POOL.FindFileByName(request.file_by_filename)
        case _:
            file = _file_of(request.file_containing_symbol)
    return {
        "file_descriptor_response": {"file_descriptor_proto": [f.serialized_pb for f in (file, *file.dependencies)]}
    }


def _file_of(symbol: str) -> FileDescriptor:
    file: FileDescriptor
    try:
        file = POOL.FindFileContainingSymbol(symbol)
    except KeyError:  # the pool finds a method or a field only through its owner
        file = POOL.FindFileContainingSymbol(symbol.rpartition(".")[0])
    return file
