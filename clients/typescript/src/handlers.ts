import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import { z } from "zod";
import { checkObject } from "./document.js";
import { Failure } from "./failure.js";
import * as pb from "./gen/postern/v1/decider_pb.js";
import { Node } from "./node.js";
import type { Request } from "./request.js";
import type { Result } from "./result.js";

type Decide = (req: Request) => Result | Promise<Result>;

/** Judges requests: a function, which accepts no params, or what withParams returns. */
export type Handler = Decide | { withParams(params: unknown): Decide };

/** A server's handlers, by the name that a Decider's handler field gives. An empty name picks the only one. */
export type Handlers = Readonly<Record<string, Handler>>;

// Only edits of Deciders add entries, so forgetting all of them at this bound is rare.
const MAX_CACHED_PARAMS = 256;

/**
 * Makes a handler that takes the Decider's params. What the schema refuses, or an
 * unknown field, is reported when the Decider is loaded; for objects inside the
 * params, use z.strictObject. Calls share the params, so do not change them.
 */
export function withParams<Schema extends z.ZodObject>(
  schema: Schema,
  decide: (req: Request, params: z.output<Schema>) => Result | Promise<Result>,
): Handler {
  const strict = schema.def.catchall ? schema : schema.strict();
  return {
    withParams(input) {
      const params = check(strict, input) as z.output<Schema>;
      return (req) => decide(req, params);
    },
  };
}

function check(schema: z.ZodType, input: unknown): unknown {
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.map(({ path, message }) =>
    path.length ? `${path.join(".")}: ${message}` : message,
  );
  throw new Failure(`params: ${faults.join("; ")}`, status.INVALID_ARGUMENT);
}

/** Runs handlers. It knows nothing of the network. */
export class Dispatcher {
  readonly names: string[];
  readonly #handlers: Map<string, { handler: Handler; bound: Map<string, Decide> }>;

  constructor(handlers: Handlers) {
    this.names = Object.keys(handlers).sort();
    if (this.names.length === 0) throw new Error("there are no handlers to serve");
    this.#handlers = new Map(Object.entries(handlers).map(([name, handler]) => [name, { handler, bound: new Map() }]));
  }

  /** Finds a handler and gives it its params, or throws a Failure. */
  bind(name: string, params: string): Decide {
    const entry = this.#handlers.get(!name && this.names.length === 1 ? this.names[0]! : name);
    if (!entry) throw new Failure(`no handler "${name}": this server has ${this.names.join(", ")}`, status.NOT_FOUND);
    let decide = entry.bound.get(params);
    if (!decide) {
      const text = ["", "null"].includes(params.trim()) ? "{}" : params.trim();
      checkObject("params", text);
      const [{ handler }, input] = [entry, new Node(text).plain()];
      if (typeof handler === "function") check(z.strictObject({}), input);
      decide = typeof handler === "function" ? handler : handler.withParams(input);
      if (entry.bound.size >= MAX_CACHED_PARAMS) entry.bound.clear();
      entry.bound.set(params, decide);
    }
    return decide;
  }

  /** Answers a request, or throws a Failure or whatever the handler threw. */
  async decide(req: Request): Promise<pb.DecisionResponse> {
    try {
      const verdict = toVerdict(req, await this.bind(req.proto.handler, req.proto.params)(req));
      return create(pb.DecisionResponseSchema, {
        verdict,
        warnings: req.warnings.map(validText),
        auditAnnotations: Object.fromEntries(
          Array.from(req.auditAnnotations, ([k, v]) => [validText(k), validText(v)]),
        ),
      });
    } catch (error) {
      if (!(error instanceof RangeError && error.message.includes("call stack"))) throw error;
      // The gateway takes this refusal as a denial, so depth is no way past a decider that fails open.
      throw new Failure("too large: the nesting is too deep", status.RESOURCE_EXHAUSTED);
    }
  }
}

/** Repairs a string that protobuf would refuse to send. */
export function validText(text: string): string {
  return String(text).toWellFormed();
}

type Verdict = MessageInitShape<typeof pb.DecisionResponseSchema>["verdict"];

function toVerdict(req: Request, result: Result | undefined): Verdict {
  switch (result?.verdict) {
    case "allow":
      return allowOrPatch(req);
    case "deny": {
      const violations = result.violations.map((v) => ({ field: validText(v.field), message: validText(v.message) }));
      const reason = pb.Reason[result.reason ?? "UNSPECIFIED"];
      return { case: "deny", value: { message: validText(result.message), violations, reason } };
    }
    case "fail":
      throw new Failure(result.message);
    default:
      throw new Failure("the handler gave no verdict: return allow(), deny(...) or fail(...)");
  }
}

function allowOrPatch(req: Request): Verdict {
  const patch = req.document.patch();
  if (patch && req.operation === "DELETE") {
    req.warn("edits were dropped: the object is being deleted");
  } else if (patch && req.proto.phase === pb.Phase.VALIDATE) {
    throw new Failure("the handler edited the object, so its Decider needs phase: Mutate", status.FAILED_PRECONDITION);
  } else if (patch) {
    return { case: "patch", value: { format: { case: "jsonPatch", value: patch } } };
  }
  return { case: "allow", value: {} };
}
