import { equal } from "./compare.js";
import type { Document } from "./document.js";
import { Failure } from "./failure.js";
import { type Kind, Node } from "./node.js";
import type { Violation } from "./result.js";

// Where objects keep a Pod's spec: workloads, CronJobs, PodTemplates, Pods.
const POD_SPECS = [
  ["spec", "template", "spec"],
  ["spec", "jobTemplate", "spec", "template", "spec"],
  ["template", "spec"],
  ["spec"],
];

// An item of no list. A place below it can be read, but not set.
const NOWHERE = new Node("{}");

/**
 * A place in one of a request's objects, which need not exist. A missing value
 * reads as empty, and setting one creates its parents. An edit that cannot be
 * made throws a Failure.
 *
 * A Value shows the edits made so far. One that stands for a list's item follows
 * that item when others are added or removed.
 */
export class Value {
  readonly #document: Document;
  readonly #parent: Value | undefined;
  readonly #item: Node | undefined;
  #key: string | number;
  #cached: Node | undefined;
  #asOf = -1;

  /** @internal */
  constructor(document: Document, parent?: Value, key: string | number = "", item?: Node) {
    this.#document = document;
    this.#parent = parent;
    this.#key = key;
    this.#item = item;
  }

  /** Follows strings into objects and numbers into lists. They need no escaping. */
  get(...path: (string | number)[]): Value {
    return path.reduce<Value>((value, key) => {
      return value.#child(key, typeof key === "number" ? (value.#items()[key] ?? NOWHERE) : undefined);
    }, this);
  }

  /** The list's item of this name. If there is none, it is missing and cannot be set: see upsert. */
  named(name: string): Value {
    const index = this.#items().findIndex((item) => item.name === name);
    return index < 0 ? this.#child(`name=${name}`, NOWHERE) : this.get(index);
  }

  /** A list's items. A loop over them may edit or delete them. */
  items(): Value[] {
    return this.#items().map((item, i) => this.#child(i, item));
  }

  /** An object's names and members, in order. A loop over them may edit or delete them. */
  members(): [string, Value][] {
    return Array.from(this.#node()?.members.keys() ?? [], (name) => [name, this.#child(name)]);
  }

  /** A Pod's spec, or that of the Pod template of a workload, a CronJob or a custom resource like them. */
  podSpec(): Value {
    const path = POD_SPECS.find((candidate) => this.get(...candidate, "containers").#node()?.kind === "list");
    return path ? this.get(...path) : this.#child("Pod spec", NOWHERE);
  }

  /** The init, ordinary and ephemeral containers of podSpec. */
  containers(): Value[] {
    const spec = this.podSpec();
    return ["initContainers", "containers", "ephemeralContainers"].flatMap((list) => spec.get(list).items());
  }

  /** Whether the value is there and not null. */
  exists(): boolean {
    return (this.#node()?.kind ?? "null") !== "null";
  }

  /** A string's contents, and "" for any other value. */
  text(): string {
    return this.#node()?.string() ?? "";
  }

  /** The nearest JavaScript number, and undefined for any other value. Beyond 2^53, use bigint. */
  number(): number | undefined {
    return this.#node()?.kind === "number" ? Number(this.json()) : undefined;
  }

  /** A whole number, exactly, and undefined for any other value. */
  bigint(): bigint | undefined {
    return this.#node()?.bigint();
  }

  /** Whether the value is the boolean true. */
  isTrue(): boolean {
    return this.#node()?.text === "true";
  }

  /** One of an object's labels, and "" if it has no such label. */
  label(key: string): string {
    return this.get("metadata", "labels", key).text();
  }

  /** One of an object's annotations, and "" if it has no such annotation. */
  annotation(key: string): string {
    return this.get("metadata", "annotations", key).text();
  }

  /** A copy as JSON.parse would make it, with bigints beyond 2^53. It is undefined if the value is missing. */
  plain(): unknown {
    return this.#node()?.plain();
  }

  /** The value as JSON text, and "" if it is missing. */
  json(): string {
    return this.#node()?.json() ?? "";
  }

  toString(): string {
    return this.#node()?.kind === "string" ? this.text() : this.json();
  }

  /** Compares with a Value or a JavaScript value, as JSON: 1 equals 1.0 but not true. */
  equals(other: unknown): boolean {
    return equal(new Node(encode(this)), new Node(encode(other ?? null)));
  }

  /** The place as Kubernetes names it: "spec.containers[0].image". */
  field(): string {
    if (!this.#parent) return "";
    this.#node(); // updates the index of an item that has moved
    const [above, key] = [this.#parent.field(), String(this.#key)];
    if (this.#item || /^$|[./[\]]/.test(key)) return `${above}[${key}]`;
    return above ? `${above}.${key}` : key;
  }

  /** What is wrong with this field, for deny. */
  violation(message: string): Violation {
    return { field: this.field(), message };
  }

  /** Puts a JavaScript value or a copy of a Value here, and creates missing parents. */
  set(value: unknown): void {
    this.#put(this.#encode(value));
  }

  /** Is set, for a value that is missing or null. */
  setIfAbsent(value: unknown): void {
    if (!this.exists()) this.set(value);
  }

  /** Removes this member or item, if it is there. */
  delete(): void {
    if (!this.#node()) return;
    if (!this.#parent) throw this.#refusal("it cannot be removed");
    if (typeof this.#key === "number") this.#parent.#open("list").items.splice(this.#key, 1);
    else this.#parent.#open("object").members.delete(this.#key);
    this.#document.edits++;
  }

  /** Adds an item to this list. A mutator may see its own output, so prefer appendIfAbsent or upsert. */
  append(item: unknown): void {
    this.#push(new Node(this.#encode(item)));
  }

  /** Appends an item unless the list has one of that name or, if the item has no name, an equal one. */
  appendIfAbsent(item: unknown): void {
    const node = new Node(this.#encode(item));
    if (!this.#items().some((other) => (node.name ? other.name === node.name : equal(other, node)))) this.#push(node);
  }

  /** Replaces the list's item of the same name, or appends. */
  upsert(item: unknown): void {
    const node = new Node(this.#encode(item));
    if (!node.name) throw this.#refusal("the item has no name");
    const present = this.named(node.name);
    if (present.exists()) present.#put(node.json());
    else this.#push(node);
  }

  #child(key: string | number, item?: Node): Value {
    return new Value(this.#document, this, key, item);
  }

  #items(): Node[] {
    return this.#node()?.items ?? [];
  }

  #node(): Node | undefined {
    if (this.#asOf !== this.#document.edits) {
      this.#cached = this.#find();
      this.#asOf = this.#document.edits;
    }
    return this.#cached;
  }

  #find(): Node | undefined {
    if (!this.#parent) return this.#document.root;
    if (!this.#item) return this.#parent.#node()?.members.get(String(this.#key));
    const items = this.#parent.#items();
    if (items[Number(this.#key)] !== this.#item) {
      if (!items.includes(this.#item)) return undefined;
      this.#key = items.indexOf(this.#item);
    }
    return this.#item;
  }

  #push(item: Node): void {
    this.#open("list").items.push(item);
    this.#document.edits++;
  }

  #put(text: string): Node {
    this.#requireEditable();
    let node = this.#node();
    if (node) {
      this.#openParent();
      node.replace(text);
    } else if (!this.#parent || this.#item) {
      throw this.#refusal("it is not there");
    } else {
      node = new Node(text);
      this.#parent.#open("object").members.set(String(this.#key), node);
    }
    this.#document.edits++;
    return node;
  }

  /** Readies this object or list, which it creates if need be, for a change to its children. */
  #open(kind: Kind): Node {
    this.#requireEditable();
    let node = this.#node();
    if (!node || node.kind === "null") node = this.#put(kind === "object" ? "{}" : "[]");
    if (node.kind !== kind) throw this.#refusal(kind === "object" ? "it is not an object" : "it is not a list");
    if (node.text !== undefined) {
      node.open();
      this.#openParent();
    }
    return node;
  }

  #openParent(): void {
    if (this.#parent) this.#parent.#open(this.#item ? "list" : "object");
  }

  #requireEditable(): void {
    if (!this.#document.editable) throw this.#refusal(`${this.#document.name} is read-only`);
  }

  #encode(value: unknown): string {
    try {
      return encode(value);
    } catch (error) {
      throw error instanceof Failure ? this.#refusal(error.message) : error;
    }
  }

  #refusal(cause: string): Failure {
    return new Failure(`cannot edit ${this.field() || this.#document.name}: ${cause}`);
  }
}

/** Is JSON.stringify that knows Values, bigints and Maps, and refuses what it would get wrong. */
export function encode(value: unknown): string {
  if (value instanceof Value) return value.json() || "null";
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number" && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) {
    throw new Failure("the number is not exact: beyond 2^53, use a bigint");
  }
  if (value === null || ["string", "number", "boolean"].includes(typeof value)) return JSON.stringify(value);
  if (typeof value !== "object") throw new Failure(`a value of type ${typeof value} is not JSON`);
  if (value instanceof Promise) throw new Failure("a Promise is not JSON: await it");
  if (value instanceof Date) return JSON.stringify(value);
  if (Array.isArray(value) || value instanceof Set) return `[${Array.from(value, encode).join()}]`;
  const members: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
  const defined = members.filter(([, member]) => member !== undefined);
  return `{${defined.map(([name, member]) => `${JSON.stringify(String(name))}:${encode(member)}`).join()}}`;
}
