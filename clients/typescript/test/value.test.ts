import assert from "node:assert/strict";
import { test } from "node:test";
import { allow, type Request, type Value } from "postern-decider";
import { run, update } from "postern-decider/testing";

const POD = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"10": "a", "9": "b", "__proto__": "c"}},
  "spec": {"id": 9223372036854775807, "ratio": 1.10, "on": true, "none": null, "odd": [ "\\\\" , "\\"]}" , [ ] , { } ],
           "containers": [{"name": "a"}, {"name": "b"}, {"name": "c"}]}}`;

function handle(act: (pod: Value, req: Request) => void) {
  const handler = (req: Request) => {
    act(req.object, req);
    return allow();
  };
  return run(handler, update(POD, POD));
}

test("reads", async () => {
  const outcome = await handle((pod) => {
    const spec = pod.get("spec");
    assert.equal(spec.get("id").bigint(), 2n ** 63n - 1n);
    assert.deepEqual(
      [spec.get("ratio").number(), spec.get("ratio").bigint(), spec.get("on").number()],
      [1.1, undefined, undefined],
    );
    assert.deepEqual(
      [spec.get("on").isTrue(), spec.get("none").exists(), spec.get("absent").exists()],
      [true, false, false],
    );
    assert.deepEqual(spec.get("odd").items().map(String), ["\\", '"]}', "[ ]", "{ }"]);
    assert.equal(spec.get("containers").named("b").field(), "spec.containers[1]");
    assert.equal(pod.get("metadata", "labels", "example.com/a").field(), "metadata.labels[example.com/a]");
    assert.equal(pod.get("no", 3, "such").plain(), undefined);
  });
  assert.equal(outcome.summary, "allowed");
});

test("names are only names", async () => {
  await handle((pod) => {
    const labels = pod.get("metadata", "labels");
    assert.deepEqual(
      labels.members().map(([name]) => name),
      ["10", "9", "__proto__"],
    );
    assert.deepEqual([pod.label("__proto__"), pod.label("constructor")], ["c", ""]);
    labels.get("8").set("d");
    assert.equal(labels.json(), '{"10":"a","9":"b","__proto__":"c","8":"d"}');
    assert.ok(Object.hasOwn(labels.plain() as object, "__proto__"));
  });
});

test("plain and equals keep every digit", async () => {
  await handle((pod) => {
    const spec = pod.get("spec");
    assert.equal((spec.plain() as { id: unknown }).id, 2n ** 63n - 1n);
    assert.ok(spec.equals(spec.plain()));
    assert.ok(!spec.get("id").equals(2n ** 63n - 2n));
    assert.ok(!spec.get("on").equals(1));
  });
});

test("a loop may delete, and items are followed", async () => {
  const outcome = await handle((pod) => {
    for (const container of pod.containers()) {
      if (container.get("name").text() === "c") {
        container.get("image").set(container.get("image").field());
      } else {
        container.delete();
        container.delete();
      }
    }
  });
  assert.deepEqual(outcome.object.get("spec", "containers").plain(), [
    { name: "c", image: "spec.containers[0].image" },
  ]);
});

test("set takes Values, bigints and Maps", async () => {
  const outcome = await handle((pod) => {
    pod
      .get("x")
      .set({ ratio: pod.get("spec", "ratio"), id: 2n ** 63n - 2n, map: new Map([["a", 1]]), unset: undefined });
  });
  assert.equal(
    outcome.patch,
    '[{"op":"add","path":"/x","value":{"ratio":1.10,"id":9223372036854775806,"map":{"a":1}}}]',
  );
});

test("impossible edits name the field", async () => {
  const cases: [(pod: Value, req: Request) => void, RegExp][] = [
    [(_, req) => req.oldObject.get("spec", "id").set(1), /spec.id: old_object is read-only/],
    [(_, req) => req.oldObject.get("spec", "id").delete(), /old_object is read-only/],
    [(pod) => pod.get("spec", "containers").named("z").get("image").set(""), /\[name=z\]: it is not there/],
    [(pod) => pod.get("x").set(2 ** 63), /x: the number is not exact/],
    [(pod) => pod.get("x").set([NaN]), /x: the number is not exact/],
    [(pod) => pod.get("x").set(undefined), /x: a value of type undefined is not JSON/],
    [(pod) => pod.get("x").set(Promise.resolve(1)), /await it/],
    [(pod) => pod.delete(), /object: it cannot be removed/],
  ];
  for (const [act, message] of cases) await assert.rejects(handle(act), message);
});
