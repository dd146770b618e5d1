"""Sends a text, the same as bytes and a ping, and prints the answers. Arguments: HOST TEXT."""

import asyncio
import base64
import http.client
import os
import socket
import sys
from typing import Any
from urllib.parse import urlsplit

import websockets


def tunnel(host: str) -> socket.socket:
    proxy = urlsplit(os.environ["https_proxy"])
    login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
    connection = http.client.HTTPConnection(str(proxy.hostname), proxy.port)
    connection.set_tunnel(host, 443, {"Proxy-Authorization": f"Basic {login}"})
    connection.connect()
    return connection.sock


async def main(host: str, text: str) -> None:
    reads_variables = int(websockets.__version__.split(".")[0]) >= 15
    route: dict[str, Any] = {} if reads_variables else {"sock": tunnel(host),
                                                        "server_hostname": host}
    async with websockets.connect(f"wss://{host}/live", compression="deflate", **route) as peer:
        for message in (text, text.encode()):
            await peer.send(message)
            print(repr(await peer.recv()))
        await (await peer.ping())
    print(peer.close_code)


asyncio.run(main(*sys.argv[1:]))
