import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { create as message } from "@bufbuild/protobuf";
import { DurationSchema } from "@bufbuild/protobuf/wkt";
import { allow, deny, type Request, withParams, z } from "postern-decider";
import type { DecisionRequest } from "postern-decider/proto";
import { create, evict, idempotent, type Options, run, scale, update } from "postern-decider/testing";

const POD = { apiVersion: "v1", kind: "Pod", metadata: { name: "db-0", namespace: "shop" } };

async function seen(request: DecisionRequest, options?: Options) {
  const requests: Request[] = [];
  await run((req) => (requests.push(req), allow()), request, options);
  return requests[0]!;
}

test("text that is not Unicode still denies", async () => {
  assert.equal((await run(() => deny("a\ud800"), create(POD))).summary, "denied: a\ufffd");
});

test("a schema's own checks and catch-all survive", async () => {
  const range = withParams(
    z.object({ a: z.int(), b: z.int() }).refine(({ a, b }) => a < b, "a must be below b"),
    allow,
  );
  await assert.rejects(run(range, create(POD), { params: { a: 2, b: 1 } }), /params: a must be below b/);
  assert.ok((await run(withParams(z.looseObject({}), allow), create(POD), { params: { any: 1 } })).allowed);
});

test("an object too deep to copy is refused as too large", async () => {
  const object = `{"a":${"[".repeat(9000)}9223372036854775807${"]".repeat(9000)}}`;
  await assert.rejects(
    run((req) => (req.object.plain(), allow()), { ...create(POD), object }),
    /too large/,
  );
});

test("the signal aborts when the time is up", async () => {
  const req = await seen({ ...create(POD), timeLeft: message(DurationSchema, { nanos: 1e6 }) });
  await assert.rejects(sleep(60_000, null, { signal: req.signal }), { name: "AbortError" });
  assert.equal((await seen(create(POD))).signal.aborted, false);
});

test("idempotent catches a second copy", async () => {
  const adds = (verb: "upsert" | "append") => (req: Request) => (
    req.object.get("spec", "volumes")[verb]({ name: "v" }),
    allow()
  );
  assert.equal((await idempotent(adds("upsert"), create(POD))).object.get("spec").json(), '{"volumes":[{"name":"v"}]}');
  await assert.rejects(idempotent(adds("append"), create(POD)), /not idempotent/);
  await assert.rejects(
    idempotent(() => deny("no"), create(POD)),
    /did not allow/,
  );
});

test("options reach the handler", async () => {
  const req = await seen(create(POD), { user: "ci", groups: ["ops"], dryRun: true, namespaceLabels: { tier: "gold" } });
  assert.deepEqual([req.user.name, req.dryRun, req.namespace, req.resource.resource], ["ci", true, "shop", "pods"]);
  assert.deepEqual([req.user.groups.includes("ops"), req.namespaceInfo.labels.tier], [true, "gold"]);
});

test("subresources look as the gateway shows them", async () => {
  const kinds = (req: Request) => [
    req.operation,
    ...[req.object, req.viaObject, req.parent].map((v) => v.get("kind").text()),
  ];
  assert.deepEqual(kinds(await seen(evict(POD))), ["DELETE", "Pod", "Eviction", "Pod"]);
  assert.deepEqual(kinds(await seen(evict(POD, { onSubresource: true }))), ["CREATE", "Eviction", "", "Pod"]);
  const widget = { apiVersion: "example.com/v1", kind: "Widget", spec: { size: 2 } };
  assert.deepEqual((await seen(scale(widget, 3, { path: ["spec", "size"] }))).changes, ["/spec/size"]);
  const req = await seen(scale(widget, 3, { path: ["spec", "size"], onSubresource: true }));
  assert.deepEqual([req.changes, req.oldObject.get("spec").plain()], [["/spec/replicas"], { replicas: 2 }]);
});

test("update works out changes and finalizing", async () => {
  const pod = (metadata: object) => ({ ...POD, metadata: { deletionTimestamp: "2030-01-01T00:00:00Z", ...metadata } });
  const held = pod({ finalizers: ["a"], generation: 1 });
  assert.ok((await seen(update(held, pod({ generation: 2 })))).finalizing);
  const req = await seen(update(held, pod({ labels: { "a/b": "c" } })));
  assert.deepEqual([req.changes, req.finalizing], [["/metadata/finalizers", "/metadata/labels/a~1b"], false]);
  assert.deepEqual([req.changed("metadata", "labels", "a/b"), req.changed("metadata", "labels", "a")], [true, false]);
});

test("tolerate", async () => {
  const widget = (spec: object) => ({ apiVersion: "example.com/v1", kind: "Widget", spec });
  const change = (old: object, spec: object) => update(widget(old), widget(spec));
  const path = ["spec", "size"];
  for (const [request, tolerated] of [
    [change({ image: "a" }, { image: "a", other: 1 }), true],
    [change({ pools: [{ maxReplicas: 2 }] }, { pools: [{ maxReplicas: 1 }] }), true],
    [change({}, { suspend: true }), true],
    [scale(widget({ size: 2 }), 0, { path }), true],
    [create(widget({})), false],
    [change({ image: "a" }, { image: "b" }), false],
    [change({ replicas: 2 }, { replicas: 3 }), false],
    [change({ replicas: 0 }, {}), false],
    [change({ suspend: true }, { suspend: false }), false],
    [scale(widget({ size: 2 }), 3, { path }), false],
  ] as const) {
    assert.equal((await seen(request)).tolerate("bad image", "spec", "image"), tolerated, request.object);
  }
});
