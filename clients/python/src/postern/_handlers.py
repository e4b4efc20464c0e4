import functools
import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Any

import grpc
import msgspec

from postern._failure import Failure, valid_text
from postern._request import Request
from postern._result import Allowed, Denied, Failed, Result
from postern.v1 import decider_pb2 as pb


class Params(msgspec.Struct, forbid_unknown_fields=True, rename="camel"):
    """The base of a handler's params, and of the objects inside them.

    A field max_replicas is maxReplicas in the Decider. An unknown field, a wrong
    type or a ValueError from __post_init__ is reported when the Decider is loaded.
    Concurrent calls share the params, so do not change them.
    """


Handler = Callable[[Request], Result] | Callable[[Request, Any], Result]
"""A function of a Request and, if it has a second argument, of the Params that annotate it."""

_Bound = Callable[[Request], Result]


class Handlers:
    """A server's handlers by name. It knows nothing of the network."""

    def __init__(self, handlers: Mapping[str, Handler]) -> None:
        if not handlers:
            raise ValueError("there are no handlers to serve")
        self._handlers: dict[str, tuple[Callable[..., Result], type[Params] | None]] = {
            name: (handler, _params_type(name, handler)) for name, handler in handlers.items()
        }
        self.names = sorted(handlers)
        self.bind = functools.lru_cache(maxsize=256)(self._bind)

    def decide(self, req: Request) -> pb.DecisionResponse:
        """Answers a request, or raises Failure or whatever the handler raised."""
        handler = self.bind(req.proto.handler, req.proto.params)
        try:
            if req.time_left is None:
                req._parse_all()  # made by hand, so a typo is reported even where the handler would not look
            return _respond(req, handler(req))
        except RecursionError as error:
            # The gateway takes this refusal as a denial, so depth is no way past a decider that fails open.
            raise Failure("too large: the nesting is too deep", grpc.StatusCode.RESOURCE_EXHAUSTED) from error

    def _bind(self, name: str, params: str) -> _Bound:
        if not name and len(self.names) == 1:
            name = self.names[0]
        if name not in self._handlers:
            raise Failure(f'no handler "{name}": this server has {", ".join(self.names)}', grpc.StatusCode.NOT_FOUND)
        handler, params_type = self._handlers[name]
        try:
            text = "{}" if params.strip() in ("", "null") else params
            parsed = msgspec.json.decode(text, type=params_type or Params)
        except msgspec.DecodeError as error:
            raise Failure(f"params: {error}", grpc.StatusCode.INVALID_ARGUMENT) from None
        return handler if params_type is None else lambda req: handler(req, parsed)


def _params_type(name: str, handler: Handler) -> type[Params] | None:
    if inspect.iscoroutinefunction(handler):
        raise TypeError(f'handler "{name}" is async: write a plain function, which gets a thread of its own')
    arguments = list(inspect.signature(handler, eval_str=True).parameters.values())
    if len(arguments) == 1:
        return None
    annotation = arguments[1].annotation if arguments else None
    if not (isinstance(annotation, type) and issubclass(annotation, Params)):
        raise TypeError(f'handler "{name}" must take a Request, and may take params annotated with a postern.Params')
    return annotation


def _respond(req: Request, result: object) -> pb.DecisionResponse:
    response = pb.DecisionResponse()
    match result:
        case Allowed():
            _allow(req, response)
        case Denied(message, violations, reason):
            response.deny.message = valid_text(message)
            response.deny.reason = typing.cast(pb.Reason, reason or pb.REASON_UNSPECIFIED)
            for violation in violations:
                response.deny.violations.add(field=valid_text(violation.field), message=valid_text(violation.message))
        case Failed(message):
            raise Failure(message)
        case _:
            raise Failure("the handler gave no verdict: return allow(), deny(...) or fail(...)")
    for warning in req._warnings:
        response.warnings.append(valid_text(warning))
    for key, value in req._audit.items():
        response.audit_annotations[valid_text(key)] = valid_text(value)
    return response


def _allow(req: Request, response: pb.DecisionResponse) -> None:
    response.allow.SetInParent()
    if not (patch := req._patch()):
        return
    if req.operation == "DELETE":
        req.warn("edits were dropped: the object is being deleted")
    elif req.proto.phase == pb.PHASE_VALIDATE:
        raise Failure(
            "the handler edited the object, so its Decider needs phase: Mutate", grpc.StatusCode.FAILED_PRECONDITION
        )
    else:
        response.patch.json_patch = patch.decode()
