import type { Node } from "./node.js";

// Deeper values are compared whole, as text, since each level scans its text again.
const MAX_DEPTH = 64;

type Maybe = Node | undefined;

/** Whether two values mean the same, however they are spelled. */
export function equal(a: Maybe, b: Maybe, depth = 0): boolean {
  if (!a || !b || a.kind !== b.kind) return a === b;
  if (sameText(a, b)) return true;
  if (a.kind === "number") return canonicalNumber(a.json()) === canonicalNumber(b.json());
  if (a.kind === "string") return a.string() === b.string();
  if (!comparableInside(a, b, depth)) return a.json() === b.json();
  return pairUp(a, b).every(([, x, y]) => equal(x, y, depth + 1));
}

function canonicalNumber(text: string): string {
  const [mantissa = "", exponent = "0"] = text.toLowerCase().split("e");
  const [whole = "", fraction = ""] = mantissa.replace("-", "").split(".");
  const digits = (whole + fraction).replace(/^0+/, "");
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  const magnitude = Number(exponent) - fraction.length + digits.length;
  return digits ? `${text.startsWith("-") ? "-" : ""}.${digits.slice(0, end)}e${magnitude}` : "0";
}

function sameText(a: Maybe, b: Maybe): boolean {
  return a?.text !== undefined && a.text === b?.text;
}

export function comparableInside(a: Node, b: Node, depth: number): boolean {
  return a.kind === b.kind && (a.kind === "object" || a.kind === "list") && depth < MAX_DEPTH;
}

/** Pairs the children of two objects by name, or of two lists by position, unless they have the same text. */
export function pairUp(a: Node, b: Node): [step: string, Maybe, Maybe][] {
  const pairs: [string, Maybe, Maybe][] = [];
  for (let i = 0; i < Math.max(a.items.length, b.items.length); i++) pairs.push([String(i), a.items[i], b.items[i]]);
  for (const [name, member] of a.members) pairs.push([name, member, b.members.get(name)]);
  for (const [name, member] of b.members) if (!a.members.has(name)) pairs.push([name, undefined, member]);
  return pairs.filter(([, x, y]) => !sameText(x, y));
}

export function toPointer(path: readonly (string | number)[]): string {
  return path.map((step) => "/" + String(step).replaceAll("~", "~0").replaceAll("/", "~1")).join("");
}

/** Returns the operations, each as JSON, of a small JSON Patch that turns a into b. */
export function diff(a: Maybe, b: Maybe, path: string[] = []): string[] {
  if (a && b && comparableInside(a, b, path.length)) {
    if (a.items.length !== b.items.length) return diffResized([...a.items], [...b.items], path);
    return pairUp(a, b).flatMap(([step, x, y]) => diff(x, y, [...path, step]));
  }
  if (equal(a, b, path.length)) return [];
  const pointer = JSON.stringify(toPointer(path));
  if (!b) return [`{"op":"remove","path":${pointer}}`];
  return [`{"op":"${a ? "replace" : "add"}","path":${pointer},"value":${b.json()}}`];
}

// With a common tail set aside, one item put in or taken out anywhere is one operation.
function diffResized(a: Node[], b: Node[], path: string[]): string[] {
  while (a.length > 0 && b.length > 0 && equal(a.at(-1), b.at(-1), path.length + 1)) {
    a.pop();
    b.pop();
  }
  const operations = b.flatMap((item, i) => (sameText(a[i], item) ? [] : diff(a[i], item, [...path, String(i)])));
  for (let i = a.length - 1; i >= b.length; i--) operations.push(...diff(a[i], undefined, [...path, String(i)]));
  return operations;
}
