"""A relay on loopback in front of Mosquitto, which plays another broker. For MQTT 5."""

import contextlib
import socket
import threading
import time

PUBLISH, PUBACK, SUBSCRIBE = 3, 4, 8


def _length(read):
    length = shift = 0
    while (byte := read(1)[0]) & 128:
        length += (byte & 127) << shift
        shift += 7
    return length + (byte << shift)


def _packet(first, body):
    digits = bytearray()
    length = len(body)
    while length > 127:
        digits.append(length & 127 | 128)
        length >>= 7
    return bytes([first, *digits, length]) + body


def _topic_end(body):
    return 2 + int.from_bytes(body[:2])


def _filters(body):
    """Of a SUBSCRIBE with no properties."""
    rest = body[3:]
    while rest:
        yield rest[2 : _topic_end(rest)]
        rest = rest[_topic_end(rest) + 1 :]


class Relay:
    """It notes the most publishes that were unacknowledged at once, and each client's filters."""

    def __init__(self, port, over_quota=lambda: False, has_no_dots=False, ack_delay=0.0):
        self._port = port
        self._over_quota = over_quota
        self._has_no_dots = has_no_dots
        self._ack_delay = ack_delay
        self.most_in_flight = 0
        self.requests = []  # the filters of each
        self.refusals = 0
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._server.accept()[0]
                broker = socket.create_connection(("127.0.0.1", self._port))
                for end in (client, broker):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                in_flight = set()
                for ends in ((client, broker, self._up), (broker, client, self._down)):
                    threading.Thread(
                        target=self._pump, args=[*ends, in_flight], daemon=True
                    ).start()

    def _pump(self, source, target, change, in_flight):
        with source, source.makefile("rb") as stream, contextlib.suppress(OSError, IndexError):
            while True:
                first = stream.read(1)[0]
                body = stream.read(_length(stream.read))
                if (body := change(first >> 4, body, source, in_flight)) is not None:
                    target.sendall(_packet(first, body))
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def _up(self, kind, body, client, in_flight):
        if kind == SUBSCRIBE:
            self.requests.append(list(_filters(body)))
            return body[:3] + body[3:].replace(b".", b"/") if self._has_no_dots else body
        if kind != PUBLISH:
            return body
        end = _topic_end(body)
        if self._over_quota():
            self.refusals += 1
            client.sendall(_packet(PUBACK << 4, body[end : end + 2] + b"\x97\x00"))
            return None
        in_flight.add(body[end : end + 2])
        self.most_in_flight = max(self.most_in_flight, len(in_flight))
        if self._has_no_dots:
            return body[:2] + body[2:end].replace(b".", b"/") + body[end:]
        return body

    def _down(self, kind, body, broker, in_flight):
        if kind == PUBACK:
            time.sleep(self._ack_delay)
            in_flight.discard(body[:2])
        return body
