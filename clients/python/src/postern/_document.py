import grpc
import msgspec

from postern import _json
from postern._failure import Failure


class Document:
    """One of a request's JSON fields."""

    __slots__ = ("_original", "editable", "edits", "name", "root")

    def __init__(self, name: str, text: str, *, editable: bool = False) -> None:
        self.name, self.editable, self.edits = name, editable, 0
        try:
            self.root = _json.parse_object(text) if text else None
        except msgspec.DecodeError as error:
            raise Failure(f"{name}: {error}", grpc.StatusCode.INVALID_ARGUMENT) from None
        self._original = self.root.text if self.root else None

    def patch(self) -> bytes:
        """The edits as a JSON Patch, which is empty if they changed nothing."""
        if not self.edits or self._original is None:
            return b""
        operations = list(_json.diff(_json.Node(self._original), self.root))
        return msgspec.json.encode(operations) if operations else b""
