import { once } from "node:events";
import { lstatSync, unlinkSync } from "node:fs";
import { connect, createServer, type Server, type Socket } from "node:net";
import { log, messageOf } from "./log.js";

/** A listening socket and its connections. */
export class Port {
  readonly address: string;
  /** Whether only this machine or Pod can reach it. */
  readonly isLocal: boolean;
  /** Settles once it has stopped listening and every connection has ended. */
  readonly closed: Promise<void>;
  /** Takes each connection. Until it is replaced, callers are turned away. */
  accept: (socket: Socket) => void = (socket) => socket.destroy();

  readonly #server: Server;
  readonly #sockets = new Set<Socket>();

  /** Opens HOST:PORT or unix:///PATH. */
  static async open(address: string): Promise<Port> {
    const path = /^unix:\/\/(.+)$/.exec(address)?.[1];
    const [, bracketed, host, port] = /^(?:\[(.+)\]|([^:/]*)):(\d+)$/.exec(address) ?? [];
    if (!path && !(Number(port) <= 65535))
      throw new Error(`address "${address}" is neither HOST:PORT nor unix:///PATH`);
    const server = createServer({ noDelay: true });
    try {
      if (path) await removeStaleSocket(path);
      await once(
        server.listen(path ? { path } : { host: bracketed ?? (host || undefined), port: Number(port) }),
        "listening",
      );
    } catch (error) {
      throw new Error(`listen on ${address}: ${messageOf(error)}`, { cause: error });
    }
    return new Port(server);
  }

  private constructor(server: Server) {
    const bound = server.address()!;
    if (typeof bound === "string") this.address = `unix://${bound}`;
    else this.address = `${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`;
    this.isLocal = /^(unix:|127\.|\[::1\]|\[::ffff:127\.)/.test(this.address);
    this.closed = new Promise((resolve) => server.once("close", resolve));
    this.#server = server;
    server.on("error", (error) => log("WARN", `cannot accept a connection: ${error.message}`));
    server.on("connection", (socket) => {
      this.#sockets.add(socket);
      socket.on("error", () => socket.destroy()).on("close", () => this.#sockets.delete(socket));
      this.accept(socket);
    });
  }

  stopListening(): void {
    this.#server.close();
  }

  close(): void {
    this.stopListening();
    for (const socket of this.#sockets) socket.destroy();
  }
}

/** Removes a socket file that a dead process left, but never a live socket or another kind of file. */
async function removeStaleSocket(path: string): Promise<void> {
  const file = lstatSync(path, { throwIfNoEntry: false });
  if (!file) return;
  if (!file.isSocket()) throw new Error("a file that is not a socket is in the way");
  const probe = connect(path);
  try {
    await once(probe, "connect");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ECONNREFUSED") return unlinkSync(path);
    throw error;
  } finally {
    probe.destroy();
  }
  throw new Error("another process is serving it");
}
