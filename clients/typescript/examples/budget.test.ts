import assert from "node:assert/strict";
import { test } from "node:test";
import { run, scale } from "postern-decider/testing";
import { capReplicas } from "./budget.js";

const web = { apiVersion: "apps/v1", kind: "Deployment", spec: { replicas: 7 } };
const scaleTo = async (replicas: number, max: number) =>
  (await run(capReplicas, scale(web, replicas), { params: { max } })).summary;

test("replicas may not rise above the cap", async () => {
  assert.equal(await scaleTo(0, 5), "allowed");
  assert.equal(await scaleTo(6, 5), "allowed"); // over the cap, but going down
  assert.equal(await scaleTo(8, 5), "denied: too many replicas; spec.replicas: may be at most 5");
});

test("a cap of zero is refused", async () => {
  await assert.rejects(scaleTo(1, 0), /params: max: /);
});
