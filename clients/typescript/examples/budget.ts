import { allow, deny, withParams, z } from "postern-decider";

/** Caps the replicas of a Deployment, whether they are set by an edit or by kubectl scale. */
export const capReplicas = withParams(z.object({ max: z.int().min(1) }), (req, { max }) => {
  const replicas = req.object.get("spec", "replicas");
  const wanted = replicas.number() ?? 0;
  const current = req.oldObject.get("spec", "replicas").number() ?? 0;
  if (wanted > max && wanted > current) {
    return deny("too many replicas", { violations: [replicas.violation(`may be at most ${max}`)] });
  }
  return allow();
});
