import { Span, unquote } from "./scan.js";

export type Kind = "object" | "list" | "string" | "number" | "boolean" | "null";

const KINDS: Partial<Record<string, Kind>> = {
  "{": "object",
  "[": "list",
  '"': "string",
  t: "boolean",
  f: "boolean",
  n: "null",
};

/** A JSON value that keeps its text and is parsed only as far as it is read. */
export class Node {
  /** Undefined once something inside is edited. */
  text: string | undefined;
  kind: Kind = "null";
  #span!: Span;
  // A Map, since an object would reorder "10" and "9" and lose "__proto__".
  #members: Map<string, Node> | undefined;
  #items: Node[] | undefined;

  constructor(text: string | Span) {
    this.replace(text);
  }

  replace(text: string | Span): void {
    this.#span = typeof text === "string" ? new Span(text) : text;
    this.text = this.#span.text();
    this.kind = KINDS[this.text.charAt(0)] ?? "number";
    this.#members = this.#items = undefined;
  }

  /** Parses the children and drops the text, which a change to them would outdate. */
  open(): void {
    void this.members;
    void this.items;
    this.text = undefined;
  }

  get members(): Map<string, Node> {
    if (this.kind !== "object") return new Map();
    if (!this.#members) {
      const parts = this.#span.split();
      this.#members = new Map();
      for (let i = 1; i < parts.length; i += 2) this.#members.set(unquote(parts[i - 1]!.text()), new Node(parts[i]!));
    }
    return this.#members;
  }

  get items(): Node[] {
    if (this.kind !== "list") return [];
    return (this.#items ??= this.#span.split().map((span) => new Node(span)));
  }

  /** The name of a list's item, or "" if it has none. */
  get name(): string {
    return this.members.get("name")?.string() ?? "";
  }

  string(): string {
    return this.kind === "string" ? unquote(this.json()) : "";
  }

  bigint(): bigint | undefined {
    return this.kind === "number" && /^-?\d+$/.test(this.json()) ? BigInt(this.json()) : undefined;
  }

  json(): string {
    if (this.text !== undefined) return this.text;
    if (this.kind === "list") return `[${this.items.map((item) => item.json()).join()}]`;
    return `{${Array.from(this.members, ([name, member]) => `${JSON.stringify(name)}:${member.json()}`).join()}}`;
  }

  /** Like JSON.parse, but an integer that a number cannot hold is a bigint. */
  plain(): unknown {
    if (this.text !== undefined && !/\d{16}/.test(this.text)) return JSON.parse(this.text);
    if (this.kind === "list") return this.items.map((item) => item.plain());
    if (this.kind === "object") return Object.fromEntries(Array.from(this.members, ([name, m]) => [name, m.plain()]));
    const parsed: unknown = JSON.parse(this.json());
    return Number.isSafeInteger(parsed) ? parsed : (this.bigint() ?? parsed);
  }
}
