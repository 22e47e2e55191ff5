"""A proxy on loopback, in front of the S3 server, that refuses what a test tells it to."""

import re
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

DENIED = (403, "AccessDenied")
EXPIRED = (400, "ExpiredToken")
UNAVAILABLE = (503, "ServiceUnavailable")
HANG_UP = "hang up"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        query = parse_qs(url.query, keep_blank_values=True)
        if "delete" in query:
            return self.delete_many(url.path, re.findall("<Key>(.*?)</Key>", body.decode()))
        if "list-type" in query:
            refusal = self.server.rule("LIST", query.get("prefix", [""])[0])
        else:
            refusal = self.server.rule(self.command, unquote(url.path[1:].partition("/")[2]))
        if refusal == HANG_UP:
            self.close_connection = True
        elif refusal:
            self.answer(refusal[0], f"<Error>{_fields(refusal)}</Error>".encode())
        else:
            self.answer(*self.forward(self.command, self.path, body, self.headers))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def delete_many(self, bucket, keys):
        """As S3 does, it answers 200 and lists the keys that it kept."""
        errors = ""
        for key in keys:
            if refusal := self.server.rule("DELETE", key):
                errors += f"<Error><Key>{key}</Key>{_fields(refusal)}</Error>"
            else:
                signed = {"Authorization": self.headers["Authorization"]}
                self.forward("DELETE", f"{bucket}/{quote(key)}", b"", signed)
        self.answer(200, f"<DeleteResult>{errors}</DeleteResult>".encode())

    def forward(self, method, path, body, headers):
        with closing(HTTPConnection(self.server.behind)) as connection:
            headers = {name: text for name, text in headers.items() if name != "Expect"}
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read(), response.getheaders()

    def answer(self, status, body, headers=()):
        self.send_response_only(status)
        for name, text in ({"Content-Length": len(body)} | dict(headers)).items():
            if name not in ("Connection", "Server"):
                self.send_header(name, text)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


def _fields(refusal):
    return f"<Code>{refusal[1]}</Code><Message>The store says {refusal[1]}</Message>"


def allow_all(action, key):
    return None


@contextmanager
def gateway_to(endpoint):
    """Yields the server. Its `rule` maps an action and a key to a refusal, or to None."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.behind, server.rule = urlsplit(endpoint).netloc, allow_all
        server.url, server.block_on_close = f"http://127.0.0.1:{server.server_port}", False
        server.handle_error = lambda *_: None  # Killed clients drop their connections.
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()
