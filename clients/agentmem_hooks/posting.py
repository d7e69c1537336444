"""One HTTP request. Importing `http.client` would take a third of the time that a hook may add."""

import socket
from urllib.parse import urlsplit


def post(url: str, key: str, content: bytes) -> tuple[int, bytes]:
    """Returns the status and the body. It raises `ValueError` for a bad URL or key, or a broken answer."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or not (url + key).isprintable():
        raise ValueError("The URL must be like http://HOST:PORT, and the key must be one line")
    lines = [
        f"POST {parts.path} HTTP/1.1",
        f"host: {parts.netloc}",
        "connection: close",
        "content-type: application/json",
        f"content-length: {len(content)}",
        *[f"authorization: Bearer {key}"] * bool(key),
    ]
    connection = socket.create_connection(
        (parts.hostname, parts.port or {"http": 80, "https": 443}[parts.scheme])
    )
    if parts.scheme == "https":
        import ssl

        connection = ssl.create_default_context().wrap_socket(connection, server_hostname=parts.hostname)
    with connection, connection.makefile("rb") as answer:
        connection.sendall("\r\n".join([*lines, "", ""]).encode() + content)
        if not (status := answer.readline()).startswith(b"HTTP/1."):
            raise ConnectionError("The gateway gave no answer")
        headers = dict(
            line.lower().partition(b":")[::2] for line in iter(lambda: answer.readline().strip(), b"")
        )
        if b"chunked" not in headers.get(b"transfer-encoding", b""):
            return int(status[9:12]), answer.read(int(headers.get(b"content-length", -1)))
        body = b""
        while size := int(answer.readline().partition(b";")[0], 16):
            body += answer.read(size + 2)[:-2]
        return int(status[9:12]), body
