"""A web server on a test host's loopback, which a test can make misbehave."""

import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def send(self, status, body=b"", length=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body) if length is None else length))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = length is not None

    def redirect(self, location):
        self.send_response(302)
        self.send_header("Location", location)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def send_endlessly(self):
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        with suppress(OSError):
            while True:
                self.wfile.write(b" " * 65536)

    @property
    def file(self):
        return self.server.folder / unquote(urlsplit(self.path).path).lstrip("/")

    def do_GET(self):
        self.server.requests.append((self.command, self.path, self.headers))
        for suffix, answer in self.server.special.items():
            if self.path.endswith(suffix):
                return answer(self)
        self.send_file()

    do_PUT = do_GET

    def send_file(self):
        if not self.file.is_file():
            return self.send(404)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.send(206 if start else 200, self.file.read_bytes()[start:])


class Mirror(ThreadingHTTPServer):
    """With no host, on this machine. `special` maps the end of a path to a function that answers for the file."""

    def __init__(self, host, folder, port=0, tls=None, address="127.0.0.1", special=None):
        super().__init__(("", 0), Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = host.listen(port, address) if host else socket.create_server((address, port))
        self.url = f"{'https' if tls else 'http'}://{address}:{self.socket.getsockname()[1]}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.folder, self.requests, self.special = folder, [], special or {}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def handle_error(self, *_):
        pass

    def stop(self):
        self.shutdown()
        self.socket.close()
