"""A gRPC service whose messages are plain bytes. Arguments: ADDRESS PEM-FILE."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc


def shout(message: bytes, context: grpc.ServicerContext) -> bytes:
    context.set_trailing_metadata([("x-cost", str(len(message)))])
    return message.upper()


def chat(messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
    for message in messages:
        if message == b"enough":
            context.abort(grpc.StatusCode.OUT_OF_RANGE, "that will do")
        yield message.upper()


address, pem = sys.argv[1], Path(sys.argv[2]).read_bytes()
server = grpc.server(ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("demo.Echo", {
    "Shout": grpc.unary_unary_rpc_method_handler(shout),
    "Chat": grpc.stream_stream_rpc_method_handler(chat),
})])
server.add_secure_port(f"{address}:443", grpc.ssl_server_credentials([(pem, pem)]))
server.start()
server.wait_for_termination()
