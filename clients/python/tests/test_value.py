from dataclasses import dataclass
from decimal import Decimal

import pytest

import postern
from postern.testing import create, run, update

POD = """{"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"a": "1"}, "finalizers": ["x", "y"]},
  "spec": {"hostNetwork": false, "id": 9223372036854775807, "ratio": 1.10, "on": true, "none": null,
           "containers": [{"name": "a", "image": "app:1"}, {"name": "b"}, {"name": "c"}]}}"""


def with_pod(act):
    def handler(req):
        act(req.object)
        return postern.allow()

    return run(handler, create(POD))


def test_reads():
    def read(pod):
        spec = pod["spec"]
        assert spec["id"].integer == 2**63 - 1
        assert [spec[name].integer for name in ("ratio", "on", "none", "absent")] == [None] * 4
        assert [spec[name].exists for name in ("hostNetwork", "none", "absent")] == [True, False, False]
        assert spec["containers"][-1]["name"].text == "c"
        assert spec["containers"].named("b").field == "spec.containers[1]"
        assert pod.at("metadata", "labels", "example.com/a").field == "metadata.labels[example.com/a]"
        assert pod["no"][3]["such"].plain() is None
        assert [(name, value.text) for name, value in pod["metadata"]["labels"].items()] == [("a", "1")]

    assert str(with_pod(read)) == "allowed"


def test_python_operators_see_the_json():
    def read(pod):
        spec = pod["spec"]
        assert spec["on"] and spec["containers"] and spec["on"].is_true
        assert not spec["hostNetwork"] and not spec["absent"]
        assert spec["on"] != 1 and spec["ratio"] == 1.1 and spec["id"] != 2**63 - 2
        assert pod["metadata"]["labels"] == {"a": "1"}
        assert "a" in pod["metadata"]["labels"] and "y" in pod["metadata"]["finalizers"]
        assert ":1" in spec["containers"][0]["image"] and "x" not in spec["absent"]
        assert f"{pod['kind']} {spec['ratio']} {len(spec['containers'])}" == "Pod 1.10 3"
        assert repr(spec) == "<Value spec>"
        with pytest.raises(TypeError, match="loop over its items"):
            list(spec)

    with_pod(read)


def test_decodes_into_a_type_without_quoting_values():
    @dataclass
    class Container:
        name: str

    def read(pod):
        assert pod["spec"]["containers"].decode(list[Container])[0] == Container("a")
        with pytest.raises(postern.Failure, match=r"^kind does not decode as <class 'int'>$"):
            pod["kind"].decode(int)

    with_pod(read)


def test_a_loop_may_delete_and_items_are_followed():
    def edit(pod):
        for container in pod.containers:
            if container["name"] == "c":
                container["image"] = container["image"].field
            else:
                container.delete()
                container.delete()
                assert not container.exists

    assert with_pod(edit).object["spec"]["containers"] == [{"name": "c", "image": "spec.containers[0].image"}]


def test_set_copies_and_keeps_spelling():
    def edit(pod):
        shared = {"ratio": pod["spec"]["ratio"], "exact": Decimal("0.10")}
        pod["x"] = shared
        shared["late"] = True
        del pod["metadata"]["labels"]["a"]

    assert with_pod(edit).patch == (
        '[{"op":"remove","path":"/metadata/labels/a"},{"op":"add","path":"/x","value":{"ratio":1.10,"exact":0.10}}]'
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda req: req.old_object["spec"]["id"].set(1), "spec.id: old_object is read-only"),
        (lambda req: req.old_object["spec"]["id"].delete(), "old_object is read-only"),
        (lambda req: req.old_object["spec"]["containers"].append(1), "old_object is read-only"),
        (lambda req: req.object["spec"]["containers"].named("z")["image"].set(""), r"\[name=z\]: it is not there"),
        (lambda req: req.object["x"].set(object()), "cannot edit x: a object is not JSON"),
        (lambda req: req.object.delete(), "cannot edit object: it cannot be removed"),
    ],
)
def test_impossible_edits_name_the_field(edit, message):
    with pytest.raises(postern.Failure, match=message):
        run(edit, update(POD, POD))
