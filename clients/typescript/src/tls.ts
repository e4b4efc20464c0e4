import { createPrivateKey, X509Certificate } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { createServer, type Server, type TLSSocket } from "node:tls";
import { log, messageOf } from "./log.js";

// The same authority signs every decider's certificate, so only this name tells the gateway from them.
const GATEWAY_NAME = "gateway.postern.dev";
const CLIENT_AUTH = "1.3.6.1.5.5.7.3.2";

/**
 * Puts mutual TLS in front of accept. The folder, a mounted Secret, is read at each
 * handshake, which is rare and never stale. Broken files leave the last good ones in use.
 */
export function mutualTLS(dir: string, accept: (socket: Socket) => void): (socket: Socket) => void {
  try {
    readdirSync(dir);
  } catch (error) {
    throw new Error(`--tls-dir: ${messageOf(error)}`, { cause: error });
  }
  let server: Server | undefined;
  let loaded = "";
  let problem = ""; // the last one logged

  function reload(): void {
    try {
      const read = (name: string): string => readFileSync(join(dir, name), "utf8");
      const [cert, key, ca] = [read("tls.crt"), read("tls.key"), read("ca.crt")];
      if (server && loaded === cert + key + ca) return;
      server = handshaker(cert, key, ca).on("secureConnection", (socket) => {
        if (isGateway(socket)) accept(socket);
        else socket.destroy();
      });
      [loaded, problem] = [cert + key + ca, ""];
      log("INFO", `certificates loaded dir=${dir}`);
    } catch (error) {
      if (problem === messageOf(error)) return;
      problem = messageOf(error);
      log("WARN", `certificates not loaded dir=${dir} error=${JSON.stringify(problem)}`);
    }
  }

  reload();
  return (socket) => {
    reload();
    if (server) server.emit("connection", socket);
    else socket.destroy();
  };
}

function handshaker(cert: string, key: string, ca: string): Server {
  // Node itself accepts empty files, and with an empty ca trusts the public authorities.
  if (!new X509Certificate(cert).checkPrivateKey(createPrivateKey(key)))
    throw new Error("tls.key does not fit tls.crt");
  new X509Certificate(ca);
  return createServer({
    cert,
    key,
    ca,
    requestCert: true,
    rejectUnauthorized: true,
    minVersion: "TLSv1.3",
    ALPNProtocols: ["h2"],
    handshakeTimeout: 10_000,
  }).on("tlsClientError", (_, socket) => socket.destroy());
}

/** Runs after the chain is verified. A wildcard name, or a certificate that states no usage, is not enough. */
function isGateway(socket: TLSSocket): boolean {
  const client = socket.getPeerX509Certificate();
  const named = client?.checkHost(GATEWAY_NAME, { subject: "never", wildcards: false }) !== undefined;
  return named && client.keyUsage?.includes(CLIENT_AUTH) === true;
}
