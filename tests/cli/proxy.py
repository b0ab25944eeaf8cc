"""A loopback proxy that sees each frame between a real client and a real server."""

import socket
import struct
import threading
from contextlib import suppress

# The numbers of `Frame`'s fields in proto/headrace.proto.
KINDS = {2: "data", 3: "ack", 4: "hello", 5: "welcome", 6: "open", 7: "opened", 10: "finalize", 11: "ended"}


def read_frame(stream):
    """Returns the frame's kind and bytes. Raises struct.error at the end of the stream."""
    header = stream.read(24)
    _, control, payload, _, _ = struct.unpack("<IIIIQ", header)
    rest = stream.read(control + (payload + 8 if payload else 0))
    if len(rest) < control:
        raise struct.error
    tag = rest[2] if rest[0] == 8 else rest[0]  # After the stream's number, which is small.
    return KINDS.get(tag >> 3), header + rest


class Proxy:
    """`on_frame(kind, frame)` returns the bytes to pass on. If they are fewer, it then cuts."""

    def __init__(self, server_address, on_frame):
        self.server_address = server_address
        self.on_frame = on_frame
        self.lock = threading.Lock()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=[self.listener.accept()[0]], daemon=True).start()

    def serve(self, client):
        with client, suppress(OSError):
            with self.lock:
                host, port = self.server_address.split(":")
            with socket.create_connection((host, port)) as server:
                back = threading.Thread(target=self.relay, args=[server, client], daemon=True)
                back.start()
                self.relay(client, server)
                back.join()

    def relay(self, source, target):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError, struct.error), source.makefile("rb") as stream:
            while True:
                kind, frame = read_frame(stream)
                with self.lock:
                    passed = self.on_frame(kind, frame)
                target.sendall(passed)
                if len(passed) < len(frame):
                    break
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
