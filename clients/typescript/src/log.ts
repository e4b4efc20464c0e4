export function log(level: "INFO" | "WARN" | "ERROR", message: string): void {
  console.error(`${new Date().toISOString()} ${level} ${message}`);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
