/** Picks a denial's HTTP status: 403, on which kubectl drain gives up; 422; or 429, on which it waits. */
export type Reason = "FORBIDDEN" | "INVALID" | "RETRY_LATER";

/** One field's fault. Value.violation fills in the field. */
export interface Violation {
  field: string;
  message: string;
}

/** A handler's answer. Make one with allow, deny or fail. */
export type Result =
  | { verdict: "allow" }
  | { verdict: "deny"; message: string; violations: Violation[]; reason: Reason | undefined }
  | { verdict: "fail"; message: string };

/** Lets the request pass, with the edits made to its object. */
export function allow(): Result {
  return { verdict: "allow" };
}

/** Refuses the request. Without a reason, an eviction is RETRY_LATER and anything else is FORBIDDEN. */
export function deny(message: string, details: { violations?: Violation[]; reason?: Reason } = {}): Result {
  return { verdict: "deny", message, violations: details.violations ?? [], reason: details.reason };
}

/** Says that no decision could be made: the Decider's failurePolicy says what follows. */
export function fail(message: string): Result {
  return { verdict: "fail", message };
}
