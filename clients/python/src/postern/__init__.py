"""The Python SDK for writing Postern deciders.

A decider is a function from a Request to a Result:

    def keep_primary(req: postern.Request) -> postern.Result:
        if req.is_eviction and req.parent.label("role") == "primary":
            return postern.deny(f"{req.display_name} is the primary: fail over first")
        return postern.allow()

    postern.main({"keep-primary": keep_primary})

A mutator edits req.object and allows; the patch is worked out for it.
postern.testing runs handlers in unit tests.
"""

from postern._failure import Failure
from postern._handlers import Handler, Params
from postern._request import Operation, Request
from postern._result import Reason, Result, Violation, allow, deny, fail
from postern._server import main, serve
from postern._settings import Settings
from postern._value import Value

__all__ = [
    "Failure",
    "Handler",
    "Operation",
    "Params",
    "Reason",
    "Request",
    "Result",
    "Settings",
    "Value",
    "Violation",
    "allow",
    "deny",
    "fail",
    "main",
    "serve",
]
