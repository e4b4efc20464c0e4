import grpc
import pytest

import postern
from postern.testing import create, evict, idempotent, run, scale, update

POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db-0", "namespace": "shop"}}


def seen(request, **options):
    requests = []
    run(lambda req: requests.append(req) or postern.allow(), request, **options)
    return requests[0]


def test_handlers_of_the_wrong_shape_are_refused_at_once():
    async def waits(req):
        return postern.allow()

    with pytest.raises(TypeError, match="is async"):
        run(waits, create(POD))
    with pytest.raises(TypeError, match=r"postern\.Params"):
        run(lambda req, params: postern.allow(), create(POD))


def test_text_that_is_not_unicode_still_denies():
    assert str(run(lambda req: postern.deny("a\ud800"), create(POD))) == "denied: a?"


def test_an_object_too_deep_to_parse_is_refused_as_too_large():
    request = create(POD)
    request.object = '{"a":' + "[" * 500_000 + "]" * 500_000 + "}"
    with pytest.raises(postern.Failure, match="too large") as failure:
        seen(request)
    assert failure.value.code == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_time_left():
    request = create(POD)
    assert seen(request).time_left is None
    request.time_left.FromSeconds(1000)
    assert 0 < seen(request).time_left <= 1000


def test_idempotent_catches_a_second_copy():
    def adds(verb):
        return lambda req: verb(req.object["spec"]["volumes"], {"name": "v"}) or postern.allow()

    assert idempotent(adds(postern.Value.upsert), create(POD)).object["spec"] == {"volumes": [{"name": "v"}]}
    with pytest.raises(AssertionError, match="not idempotent"):
        idempotent(adds(postern.Value.append), create(POD))
    with pytest.raises(AssertionError, match="did not allow"):
        idempotent(lambda req: postern.deny("no"), create(POD))


def test_options_reach_the_handler():
    req = seen(create(POD), user="ci", groups=["ops"], dry_run=True, namespace_labels={"tier": "gold"})
    assert (req.user.name, req.dry_run, req.namespace, req.resource.resource) == ("ci", True, "shop", "pods")
    assert "ops" in req.user.groups and req.namespace_info.labels["tier"] == "gold"
    with pytest.raises(TypeError, match="unknown options: parms"):
        seen(create(POD), parms={})


def test_subresources_look_as_the_gateway_shows_them():
    req = seen(evict(POD))
    assert (req.operation, req.via, req.via_object["kind"], req.parent["kind"]) == (
        "DELETE",
        "eviction",
        "Eviction",
        "Pod",
    )
    req = seen(evict(POD, on_subresource=True))
    assert (req.operation, req.via, req.object["kind"], req.parent["kind"]) == ("CREATE", "", "Eviction", "Pod")
    widget = {"apiVersion": "example.com/v1", "kind": "Widget", "spec": {"size": 2}}
    assert seen(scale(widget, 3, path=["spec", "size"])).changes == ["/spec/size"]
    req = seen(scale(widget, 3, path=["spec", "size"], on_subresource=True))
    assert (req.changes, req.old_object["spec"], req.kind.kind) == (["/spec/replicas"], {"replicas": 2}, "Scale")


def test_update_works_out_changes_and_finalizing():
    def pod(**metadata):
        return {**POD, "metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z", **metadata}}

    held = pod(finalizers=["a"], generation=1)
    assert seen(update(held, pod(generation=2))).finalizing
    req = seen(update(held, pod(labels={"a/b": "c"})))
    assert (req.changes, req.finalizing) == (["/metadata/finalizers", "/metadata/labels/a~1b"], False)
    assert req.changed("metadata", "labels", "a/b") and not req.changed("metadata", "labels", "a")


def test_tolerate():
    def widget(**spec):
        return {"apiVersion": "example.com/v1", "kind": "Widget", "spec": spec}

    def tolerated(request):
        return seen(request).tolerate("bad image", "spec", "image")

    assert tolerated(update(widget(image="a"), widget(image="a", other=1)))
    assert tolerated(update(widget(pools=[{"maxReplicas": 2}]), widget(pools=[{"maxReplicas": 1}])))
    assert tolerated(update(widget(), widget(suspend=True)))
    assert tolerated(scale(widget(size=2), 0, path=["spec", "size"]))
    assert not tolerated(create(widget()))
    assert not tolerated(update(widget(image="a"), widget(image="b")))
    assert not tolerated(update(widget(replicas=2), widget(replicas=3)))
    assert not tolerated(update(widget(replicas=0), widget()))
    assert not tolerated(update(widget(suspend=True), widget(suspend=False)))
    assert not tolerated(scale(widget(size=2), 3, path=["spec", "size"]))
