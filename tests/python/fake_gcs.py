"""As much of Cloud Storage's XML API as small loads and exports need, on a free loopback port."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import escape

PAGE = 2


def etag(content):
    return f'"{hashlib.md5(content).hexdigest()}"'


class FakeGcs(ThreadingHTTPServer):
    """Has the one bucket `b`. `before_read` may change objects, or return a status to fail with."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.objects, self.requests = {}, []
        self.before_read = lambda: None
        self.listing_failure = None
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.headers)
        url = urlsplit(self.path)
        if url.path == "/b" and self.server.listing_failure:
            return self.reply(self.server.listing_failure)
        if url.path == "/b":
            return self.list({name: values[0] for name, values in parse_qs(url.query).items()})
        if self.command == "GET" and (status := self.server.before_read()):
            return self.reply(status)
        content = self.server.objects.get(unquote(url.path).removeprefix("/b/"))
        if content is None:
            return self.reply(404)
        about = {"ETag": etag(content), "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        if self.headers.get("If-Match", about["ETag"]) != about["ETag"]:
            return self.reply(412)
        if "Range" not in self.headers:
            return self.reply(200, content, about)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        about["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
        return self.reply(206, content[first : last + 1], about)

    do_HEAD = do_GET

    def do_PUT(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.objects[unquote(self.path).removeprefix("/b/")] = content
        self.reply(200, headers={"ETag": etag(content)})

    def list(self, query):
        objects, after = self.server.objects, query.get("continuation-token", "")
        names = sorted(n for n in objects if n.startswith(query.get("prefix", "")) and n > after)
        page = "".join(
            f"<Contents><Key>{escape(name)}</Key><Size>{len(objects[name])}</Size>"
            f"<LastModified>2024-01-01T00:00:00Z</LastModified><ETag>{etag(objects[name])}</ETag>"
            "</Contents>"
            for name in names[:PAGE]
        )
        if len(names) > PAGE:
            page += f"<NextContinuationToken>{escape(names[PAGE - 1])}</NextContinuationToken>"
        self.reply(200, f"<ListBucketResult>{page}</ListBucketResult>".encode())

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
