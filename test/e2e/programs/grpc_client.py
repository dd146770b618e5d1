"""Calls a method of grpc_server.py, and prints how that went as JSON.

Arguments: HOST METHOD MESSAGE..."""

import json
import queue
import sys

import grpc

host, method, *messages = sys.argv[1:]
channel = grpc.secure_channel(f"{host}:443", grpc.ssl_channel_credentials())
answers: list[bytes] = []
try:
    if method == "Chat":
        # A message waits for the answer to the one before, so neither direction can be held back.
        outbox: queue.Queue[bytes | None] = queue.Queue()
        call = channel.stream_stream("/demo.Echo/Chat")(iter(outbox.get, None))
        for message in messages:
            outbox.put(message.encode())
            answers.append(next(call))
        outbox.put(None)
        answers.extend(call)
    else:
        call = channel.unary_unary(f"/demo.Echo/{method}").future(messages[0].encode())
        answers.append(call.result())
except grpc.RpcError as error:
    call = error
print(json.dumps({"answers": [answer.decode() for answer in answers], "code": call.code().name,
                  "details": call.details(), "trailers": dict(call.trailing_metadata())}))
