import { allow, deny, type Request, type Result } from "postern-decider";

/** Holds the eviction of a database's primary until it has failed over. */
export function keepPrimary(req: Request): Result {
  if (req.isEviction && req.parent.label("role") === "primary") {
    return deny(`${req.displayName} is the primary: fail over first`);
  }
  return allow();
}
