import grpc


class Failure(Exception):
    """No decision could be made. The gateway gets the message, so it holds nothing of an object."""

    def __init__(self, message: str, code: grpc.StatusCode = grpc.StatusCode.INTERNAL) -> None:
        super().__init__(message)
        self.code = code


def valid_text(text: object) -> str:
    """Repairs a string that protobuf would refuse to send."""
    return str(text).encode(errors="replace").decode()
