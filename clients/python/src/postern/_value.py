from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from postern import _json
from postern._document import Document
from postern._failure import Failure
from postern._json import LIST, NULL, OBJECT, STRING, TRUE, Node
from postern._result import Violation

T = TypeVar("T")

# Where objects keep a Pod's spec: workloads, CronJobs, PodTemplates, Pods.
_POD_SPECS = (
    ("spec", "template", "spec"),
    ("spec", "jobTemplate", "spec", "template", "spec"),
    ("template", "spec"),
    ("spec",),
)

# An item of no list. A place below it can be read, but not set.
_NOWHERE = Node(Raw(b"{}"))


class Value:
    """A place in one of a request's objects, which need not exist.

    value["spec"]["containers"][0] never raises: a missing value reads as empty,
    and setting one creates its parents. A Value shows the edits made so far, and
    one that stands for a list's item follows it when others come or go.
    """

    __slots__ = ("_as_of", "_cached", "_document", "_item", "_key", "_parent")

    def __init__(
        self, document: Document, parent: Value | None = None, key: str | int = "", item: Node | None = None
    ) -> None:
        self._document, self._parent, self._key, self._item = document, parent, key, item
        self._cached: Node | None = None
        self._as_of = -1

    # Moving about

    def __getitem__(self, key: str | int) -> Value:
        if isinstance(key, str):
            return Value(self._document, self, key)
        items = self._items()
        if -len(items) <= key < len(items):
            return Value(self._document, self, key % len(items), items[key])
        return Value(self._document, self, key, _NOWHERE)

    def at(self, *path: str | int) -> Value:
        """value.at("a", 0) is value["a"][0]."""
        value = self
        for key in path:
            value = value[key]
        return value

    def named(self, name: str) -> Value:
        """The list's item of this name. If there is none, it is missing and cannot be set: see upsert."""
        for i, item in enumerate(self._items()):
            if item.name() == name:
                return Value(self._document, self, i, item)
        return Value(self._document, self, f"name={name}", _NOWHERE)

    def __iter__(self) -> Iterator[Value]:
        """A list's items. The loop may edit or delete them."""
        if self._kind() == OBJECT:
            raise TypeError(f"{self._describe()} is an object, not a list: loop over its items()")
        return iter([Value(self._document, self, i, item) for i, item in enumerate(self._items())])

    def items(self) -> list[tuple[str, Value]]:
        """An object's names and members, in order. The loop may edit or delete them."""
        node = self._node()
        return [(name, self[name]) for name in node.members] if node else []

    @property
    def pod_spec(self) -> Value:
        """A Pod's spec, or that of the Pod template of a workload, a CronJob or a custom resource like them."""
        for path in _POD_SPECS:
            if (spec := self.at(*path))["containers"]._kind() == LIST:
                return spec
        return Value(self._document, self, "Pod spec", _NOWHERE)

    @property
    def containers(self) -> list[Value]:
        """The init, ordinary and ephemeral containers of pod_spec."""
        spec = self.pod_spec
        lists = (spec[name] for name in ("initContainers", "containers", "ephemeralContainers"))
        return [container for items in lists if items._kind() == LIST for container in items]

    # Reading

    @property
    def exists(self) -> bool:
        """Whether the value is there and not null."""
        return self._kind() != NULL

    @property
    def text(self) -> str:
        """A string's contents, and "" for any other value."""
        node = self._node()
        return node.plain() if node and node.kind == STRING else ""

    @property
    def integer(self) -> int | None:
        """A whole number, and None for any other value."""
        node = self._node()
        number = node.plain() if node and node.is_number else None
        return number if isinstance(number, int) else None

    @property
    def is_true(self) -> bool:
        """Whether the value is the boolean true."""
        return self._kind() == TRUE

    def label(self, key: str) -> str:
        """One of an object's labels, and "" if it has no such label."""
        return self["metadata"]["labels"][key].text

    def annotation(self, key: str) -> str:
        """One of an object's annotations, and "" if it has no such annotation."""
        return self["metadata"]["annotations"][key].text

    def plain(self) -> Any:
        """A copy as dicts, lists and the like. It is None if the value is missing."""
        node = self._node()
        return node.plain() if node else None

    def decode(self, into: type[T]) -> T:
        """A copy as a dataclass, a TypedDict, a msgspec.Struct or a collection. Fields that it lacks are ignored."""
        try:
            return msgspec.json.decode(self.json() or "null", type=into)
        except msgspec.ValidationError as error:
            # The library's own message can quote the value.
            raise Failure(f"{self._describe()} does not decode as {into!r}") from error

    def json(self) -> str:
        """The value as JSON text, and "" if it is missing."""
        node = self._node()
        return _json.to_text(node) if node else ""

    @property
    def field(self) -> str:
        """The place as Kubernetes names it: "spec.containers[0].image"."""
        if self._parent is None:
            return ""
        self._node()  # updates the index of an item that has moved
        above, key = self._parent.field, str(self._key)
        if self._item or not key or any(c in key for c in "./[]"):
            return f"{above}[{key}]"
        return f"{above}.{key}" if above else key

    def violation(self, message: str) -> Violation:
        """What is wrong with this field, for deny."""
        return Violation(self.field, message)

    def __eq__(self, other: object) -> bool:
        """Compares as JSON: 1 equals 1.0 but not True, and a missing value equals None."""
        try:
            return _json.equal(Node(encode(self)), Node(encode(other)))
        except TypeError:
            return NotImplemented

    def __bool__(self) -> bool:
        return len(self) > 0 if self._kind() in (OBJECT, LIST) else bool(self.plain())

    def __len__(self) -> int:
        """Counts a list's items or an object's members."""
        node = self._node()
        return len(node.members) + len(node.items) if node else 0

    def __contains__(self, wanted: object) -> bool:
        """Looks among an object's names, among a list's items, or in a string."""
        if isinstance(wanted, Value) and wanted._kind() == STRING:
            wanted = wanted.text
        node = self._node()
        if node and node.kind == OBJECT:
            return wanted in node.members
        if node and node.kind == STRING:
            return isinstance(wanted, str) and wanted in self.text
        return any(item == wanted for item in self)

    def __str__(self) -> str:
        return self.text if self._kind() == STRING else self.json()

    def __repr__(self) -> str:
        return f"<Value {self._describe()}>"

    # Editing. An edit that cannot be made raises Failure.

    def set(self, value: object) -> None:
        """Puts a Python value or a copy of a Value here, and creates missing parents."""
        self._put(self._encode(value))

    def set_if_absent(self, value: object) -> None:
        """Is set, for a value that is missing or null."""
        if not self.exists:
            self.set(value)

    def delete(self) -> None:
        """Removes this member or item, if it is there."""
        if self._node() is None:
            return
        if self._parent is None:
            raise self._refusal("it cannot be removed")
        if isinstance(self._key, int):
            del self._parent._open(LIST).items[self._key]
        else:
            del self._parent._open(OBJECT).members[self._key]
        self._document.edits += 1

    def append(self, item: object) -> None:
        """Adds an item to this list. A mutator may see its own output, so prefer append_if_absent or upsert."""
        node = Node(self._encode(item))
        self._open(LIST).items.append(node)
        self._document.edits += 1

    def append_if_absent(self, item: object) -> None:
        """Appends an item unless the list has one of that name or, if the item has no name, an equal one."""
        node = Node(self._encode(item))
        name = node.name()
        if not any(other.name() == name if name else _json.equal(other, node) for other in self._items()):
            self.append(node.json())

    def upsert(self, item: object) -> None:
        """Replaces the list's item of the same name, or appends."""
        text = self._encode(item)
        if not (name := Node(text).name()):
            raise self._refusal("the item has no name")
        if (present := self.named(name)).exists:
            present._put(text)
        else:
            self.append(text)

    def __setitem__(self, key: str | int, value: object) -> None:
        self[key].set(value)

    def __delitem__(self, key: str | int) -> None:
        self[key].delete()

    def _node(self) -> Node | None:
        if self._as_of != self._document.edits:
            self._cached, self._as_of = self._find(), self._document.edits
        return self._cached

    def _find(self) -> Node | None:
        if self._parent is None:
            return self._document.root
        if self._item is None:
            above = self._parent._node()
            return above.members.get(str(self._key)) if above else None
        items, key = self._parent._items(), self._key
        if not (isinstance(key, int) and 0 <= key < len(items) and items[key] is self._item):
            if self._item not in items:
                return None
            self._key = items.index(self._item)
        return self._item

    def _kind(self) -> int:
        node = self._node()
        return node.kind if node else NULL

    def _items(self) -> list[Node]:
        node = self._node()
        return node.items if node else []

    def _put(self, text: Raw) -> Node:
        if not self._document.editable:
            raise self._refusal(f"{self._document.name} is read-only")
        if node := self._node():
            if self._parent is not None:
                self._parent._open(LIST if self._item else OBJECT)
            node.replace(text)
        elif self._parent is None or self._item:
            raise self._refusal("it is not there")
        else:
            node = self._parent._open(OBJECT).members[str(self._key)] = Node(text)
        self._document.edits += 1
        return node

    def _open(self, kind: int) -> Node:
        """Readies this object or list, which it creates if need be, for a change to its children."""
        node = self._node()
        if node is None or node.kind == NULL:
            node = self._put(Raw(b"{}" if kind == OBJECT else b"[]"))
        elif not self._document.editable:
            raise self._refusal(f"{self._document.name} is read-only")
        elif node.kind != kind:
            raise self._refusal("it is not an object" if kind == OBJECT else "it is not a list")
        if node.text is not None:
            _ = node.members, node.items  # parsed before the text goes
            node.text = None
            if self._parent is not None:
                self._parent._open(LIST if self._item else OBJECT)
        return node

    def _encode(self, value: object) -> Raw:
        try:
            return encode(value)
        except TypeError as error:
            raise self._refusal(str(error)) from error

    def _describe(self) -> str:
        return self.field or self._document.name

    def _refusal(self, cause: str) -> Failure:
        return Failure(f"cannot edit {self._describe()}: {cause}")


def _encode_value(value: object) -> Raw | None:
    if not isinstance(value, Value):
        raise TypeError(f"a {type(value).__name__} is not JSON")
    node = value._node()
    return node.json() if node else None


_encoder = msgspec.json.Encoder(enc_hook=_encode_value, decimal_format="number")


def encode(value: object) -> Raw:
    return Raw(_encoder.encode(value))
