// Finds where JSON values end. JSON.parse cannot take its place: before Node 21
// it has no way to keep a number's digits.

const QUOTE = 0x22;
const COMMA = 0x2c;
const BACKSLASH = 0x5c;
const SPACE = 0x20;
// Setting this bit turns "[" into "{" and "]" into "}".
const CURLY = 0x20;
const OPEN = 0x7b;
const CLOSE = 0x7d;

/** Splits a valid list into its items, or a valid object into names and members in turn. */
export function split(text: string): string[] {
  const parts: string[] = [];
  let start = 1;
  let depth = 0;
  for (let i = 1; i < text.length; i++) {
    const c = text.charCodeAt(i);
    if (c === QUOTE) {
      i = endOfString(text, i);
    } else if ((c | CURLY) === OPEN) {
      depth++;
    } else if (depth > 0) {
      if ((c | CURLY) === CLOSE) depth--;
    } else if (c <= SPACE) {
      if (start === i) start++;
    } else if (c === COMMA || text[i] === ":" || (c | CURLY) === CLOSE) {
      if (start < i) parts.push(text.slice(start, i).trimEnd());
      if ((c | CURLY) === CLOSE) return parts;
      start = i + 1;
    }
  }
  throw new SyntaxError("the JSON ends too soon");
}

function endOfString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end > 0; end = text.indexOf('"', end + 1)) {
    let before = end - 1;
    while (text.charCodeAt(before) === BACKSLASH) before--;
    if ((end - before) % 2 === 1) return end;
  }
  return text.length;
}

/** Returns the contents of a JSON string. */
export function unquote(text: string): string {
  return text.includes("\\") ? (JSON.parse(text) as string) : text.slice(1, -1);
}
