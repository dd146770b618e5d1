"""Answers each WebSocket message with the same in upper case. Arguments: ADDRESS PEM-FILE.

It takes up compression if that is offered."""

import asyncio
import ssl
import sys
from typing import Any

import websockets


async def shout(connection: Any) -> None:
    async for message in connection:
        await connection.send(message.upper())


async def main(address: str, pem: str) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    async with websockets.serve(shout, address, 443, ssl=tls):
        await asyncio.Future()


asyncio.run(main(*sys.argv[1:]))
