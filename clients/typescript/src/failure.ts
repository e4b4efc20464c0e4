import { status } from "@grpc/grpc-js";

/** No decision could be made. The gateway gets the message, so it holds nothing of an object. */
export class Failure extends Error {
  override readonly name = "Failure";

  constructor(
    message: string,
    readonly code: status = status.INTERNAL,
  ) {
    super(message);
  }
}
