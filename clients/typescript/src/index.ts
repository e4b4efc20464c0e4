/**
 * The TypeScript SDK for writing Postern deciders.
 *
 * A decider is a function from a Request to a Result. A mutator edits
 * req.object and allows; the patch is worked out for it.
 * postern-decider/testing runs handlers in unit tests.
 *
 * @module
 */

export { z } from "zod";
export { Failure } from "./failure.js";
export { type Handler, type Handlers, withParams } from "./handlers.js";
export type { Operation, Request } from "./request.js";
export { allow, deny, fail, type Reason, type Result, type Violation } from "./result.js";
export { main, serve } from "./server.js";
export { parseSettings, type Settings } from "./settings.js";
export type { Value } from "./value.js";
