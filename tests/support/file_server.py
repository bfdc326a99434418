"""A file server on loopback that can misbehave."""

import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers.get('Range')))
        fault = server.faults.pop(0) if server.faults else None
        if fault == 'hang':
            server.closing.wait()
            return
        content = server.files.get(self.path.partition('?')[0])
        if isinstance(fault, int) or content is None:
            self.send_error(fault or 404)
            return
        tag, start = f'"{zlib.crc32(content)}"', 0
        if self.headers['Range'] and self.headers.get('If-Range', tag) == tag and fault != 'whole':
            start = int(self.headers['Range'].removeprefix('bytes=').rstrip('-'))
        if start >= len(content):
            self.send_error(416)
            return
        self.send_response(206 if start else 200)
        self.send_header('ETag', tag)
        self.send_header('Content-Length', str(len(content) - start))
        self.send_header(
            'Content-Type', 'text/html' if fault == 'page' else 'application/octet-stream'
        )
        self.end_headers()
        self.wfile.write(content[start : start + (1 << 16) if fault == 'cut' else None])

    def log_message(self, *arguments):
        pass


@contextmanager
def file_server():
    """A server with ``url``, ``files`` by path, and the (path, range) of its ``requests``.

    Each request takes the next of its ``faults``: a status, 'cut' (after 64 KiB), 'hang', 'page'
    (sent as HTML) or 'whole' (the range is ignored).
    """
    with ThreadingHTTPServer(('127.0.0.1', 0), _Handler) as server:
        server.url = f'http://127.0.0.1:{server.server_port}'
        server.files, server.faults, server.requests = {}, [], []
        server.closing = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
