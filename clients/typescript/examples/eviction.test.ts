import assert from "node:assert/strict";
import { test } from "node:test";
import { evict, remove, run } from "postern-decider/testing";
import { keepPrimary } from "./eviction.js";

const pod = (name: string, role: string) => ({ apiVersion: "v1", kind: "Pod", metadata: { name, labels: { role } } });

test("only the primary's eviction is denied", async () => {
  const outcome = await run(keepPrimary, evict(pod("db-0", "primary")));
  assert.equal(outcome.summary, "denied: db-0 is the primary: fail over first");
  assert.ok((await run(keepPrimary, evict(pod("db-1", "standby")))).allowed);
  assert.ok((await run(keepPrimary, remove(pod("db-0", "primary")))).allowed);
});
