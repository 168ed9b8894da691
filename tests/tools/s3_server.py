"""A small S3 server over a folder, on loopback, that can add latency and faults. Each subfolder is a bucket.

It sends files straight from the kernel, so that it takes little from the cores that are being measured.
"""

import contextlib
import io
import multiprocessing
import os
import shutil
import threading
import time
import uuid
from datetime import UTC, datetime
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

PAGE = 1000


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, root, latency=0.0):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.latency, self.requests, self.uploads = Path(root), latency, [], {}
        self.fault = lambda method, key: None  # a status, "drop" or "corrupt"

    def environment(self):
        dummy = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "dummy-secret")
        url = f"http://127.0.0.1:{self.server_port}"
        return dummy | {"AWS_ENDPOINT_URL_S3": url, "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}

    def handle_error(self, request, client_address):
        """Clients hang up."""

    @contextlib.contextmanager
    def in_thread(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield self
        finally:
            self.shutdown()
            self.server_close()

    @contextlib.contextmanager
    def in_process(self):
        process = multiprocessing.get_context("fork").Process(target=self.serve_forever)
        process.start()
        try:
            yield self
        finally:
            process.kill()
            self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def serve(self):
        url, server = urlsplit(self.path), self.server
        self.key, self.query = unquote(url.path).lstrip("/"), dict(parse_qsl(url.query, keep_blank_values=True))
        self.file, self.body = server.root / self.key, self.read_body()
        method = "LIST" if "list-type" in self.query else self.command
        server.requests.append((method, self.key))
        time.sleep(server.latency)
        self.fault = server.fault(method, self.key)
        if isinstance(self.fault, int):
            return self.reply(
                self.fault, f"<Error><Code>{'AccessDenied' if self.fault == 403 else 'SlowDown'}</Code></Error>"
            )
        self.close_connection = self.fault == "drop"
        if self.fault != "drop" or method == "GET":
            getattr(self, method.lower())()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def read_body(self):
        chunked = self.headers["Transfer-Encoding"] == "chunked"
        body = unchunk(self.rfile) if chunked else self.rfile.read(int(self.headers["Content-Length"] or 0))
        return unchunk(io.BytesIO(body)) if "aws-chunked" in (self.headers["Content-Encoding"] or "") else body

    def reply(self, status, text="", length=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length or len(text.encode()), "ETag": '"0"', **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(text.encode())

    def head(self):
        if not self.file.is_file():
            return self.reply(200 if "/" not in self.key.rstrip("/") and self.file.is_dir() else 404)
        self.reply(
            200,
            length=self.file.stat().st_size,
            **{"Last-Modified": formatdate(self.file.stat().st_mtime, usegmt=True)},
        )

    def get(self):
        with open(self.file, "rb") as file:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            self.reply(
                206, length=last - first + 1, **{"Content-Range": f"bytes {first}-{last}/{self.file.stat().st_size}"}
            )
            if self.fault == "corrupt":
                self.wfile.write(bytes(last - first + 1))
            else:
                self.connection.sendfile(file, first, (last - first) // (2 if self.fault == "drop" else 1) + 1)

    def list(self):
        prefix, start = self.query.get("prefix", ""), int(self.query.get("continuation-token", 0))
        folder = self.file / prefix
        names = sorted(name for name in os.listdir(folder) if not name.endswith("~")) if folder.is_dir() else []
        size, items = min(int(self.query.get("max-keys", PAGE)), PAGE), ""
        for name in names[start : start + size]:
            with contextlib.suppress(FileNotFoundError):
                found, key = (folder / name).stat(), escape(prefix + name)
                changed = datetime.fromtimestamp(found.st_mtime, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f")[:-3]
                entry = f"<Contents><Key>{key}</Key><Size>{found.st_size}</Size>"
                entry += f"<LastModified>{changed}Z</LastModified></Contents>"
                items += (
                    f"<CommonPrefixes><Prefix>{key}/</Prefix></CommonPrefixes>" if (folder / name).is_dir() else entry
                )
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{start + size}</NextContinuationToken>"
        self.reply(200, f"<ListBucketResult>{items}{more if start + size < len(names) else ''}</ListBucketResult>")

    def put(self):
        if "uploadId" in self.query:
            self.server.uploads[self.query["uploadId"]][int(self.query["partNumber"])] = self.body
        elif source := self.headers["x-amz-copy-source"]:
            self.store([(self.server.root / unquote(source).lstrip("/")).read_bytes()])
            return self.reply(200, "<CopyObjectResult><ETag>0</ETag></CopyObjectResult>")
        elif not self.key.endswith("/"):
            self.store([self.body])
        self.reply(200)

    def post(self):
        if "uploads" in self.query:
            self.server.uploads[upload := uuid.uuid4().hex] = {}
            return self.reply(
                200, f"<InitiateMultipartUploadResult><UploadId>{upload}</UploadId></InitiateMultipartUploadResult>"
            )
        self.store(part for _, part in sorted(self.server.uploads.pop(self.query["uploadId"]).items()))
        self.reply(200, "<CompleteMultipartUploadResult><ETag>0</ETag></CompleteMultipartUploadResult>")

    def delete(self):
        if "uploadId" not in self.query:
            self.file.unlink(missing_ok=True)
        self.reply(204)

    def store(self, parts):
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with open(self.file.parent / f"{uuid.uuid4().hex}~", "wb") as file:
            file.writelines(parts)
        shutil.move(file.name, self.file)


def unchunk(stream):
    chunks = []
    while size := int(stream.readline().split(b";")[0], 16):
        chunks.append(stream.read(size))
        stream.readline()
    while stream.readline().strip():
        pass
    return b"".join(chunks)
