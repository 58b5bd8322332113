"""A stdio server whose script is in the test: it joins its stdin and stdout to a loopback port."""

import os
import socket
import sys
import threading

link = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def send_input():
    try:
        while data := os.read(0, 1 << 16):
            link.sendall(data)
    finally:
        os._exit(0)


threading.Thread(target=send_input, daemon=True).start()
try:
    while data := link.recv(int(os.environ.get("PIECE_BYTES", 1 << 16))):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
finally:
    os._exit(3)
