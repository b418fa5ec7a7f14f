"""Usage: STORE_PORT CONDITIONAL PORT. Google's XML API, which delta-rs speaks, in front of fake-gcs-server's JSON one.

It has a process of its own, as Arrow holds the interpreter's lock during some requests.
"""

import http.server
import sys
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

import httpx


class XmlApi(http.server.BaseHTTPRequestHandler):
    """It keeps nothing and decides nothing: a precondition goes on to the emulator."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def answer(self):
        url, store = urlsplit(self.path), self.server.store
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {
            key: value
            for key, value in self.headers.items()
            if key.lower() in ("range", "content-range", "content-type")
        }
        _, bucket, *parts = url.path.split("/")
        name = unquote("/".join(parts))
        own = f"/storage/v1/b/{bucket}/o/{quote(name, safe='')}"
        if bucket in ("storage", "upload", "download"):
            reply = store.request(self.command, self.path, content=body, headers=headers)
        elif not name:
            return self.send(200, {}, _listing(store, bucket, dict(parse_qsl(url.query))))
        elif self.command == "PUT":
            generation = self.server.conditional and self.headers.get("x-goog-if-generation-match")
            query = {"uploadType": "media", "name": name} | ({"ifGenerationMatch": generation} if generation else {})
            reply = store.post(f"/upload/storage/v1/b/{bucket}/o", params=query, content=body)
            reply.headers["etag"] = '"written"'
        elif self.command == "DELETE":
            reply = store.delete(own)
        else:
            reply = store.get(f"/download{own}", headers=headers)
        passed_on = {
            key: value
            for key, value in reply.headers.items()
            if key not in ("content-length", "transfer-encoding", "content-encoding")
        }
        self.send(reply.status_code, passed_on, reply.content)

    def send(self, status, headers, body):
        self.send_response_only(status)
        for key, value in (headers | {"content-length": str(len(body))}).items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


def _listing(store, bucket, query):
    found = store.get(
        f"/storage/v1/b/{bucket}/o", params={key: query[key] for key in ("prefix", "delimiter") if key in query}
    ).json()
    files = [
        f"<Contents><Key>{escape(file['name'])}</Key><Size>{file.get('size', 0)}</Size>"
        f"<LastModified>{file['updated']}</LastModified></Contents>"
        for file in found.get("items", [])
        if file["name"] > query.get("start-after", "")
    ]
    folders = [
        f"<CommonPrefixes><Prefix>{escape(prefix)}</Prefix></CommonPrefixes>" for prefix in found.get("prefixes", [])
    ]
    return f"<ListBucketResult>{''.join(files + folders)}</ListBucketResult>".encode()


if __name__ == "__main__":
    store_port, conditional, port = map(int, sys.argv[1:])
    http.server.ThreadingHTTPServer.request_queue_size = 128
    front = http.server.ThreadingHTTPServer(("127.0.0.1", port), XmlApi)
    front.store = httpx.Client(base_url=f"http://127.0.0.1:{store_port}", trust_env=False)
    front.conditional = conditional
    front.serve_forever()
