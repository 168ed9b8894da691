"""GCS's odd answers, from a proxy in front of the emulator."""

import http.client
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pyarrow import fs

import yoloprep
from tests.making import plain_files, write
from yoloprep.storage import connections, files


class Proxy(BaseHTTPRequestHandler):
    def serve(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        fault = self.server.fault(self.command, self.path)
        if fault == "garbled":
            return self.reply(200, {}, b"<html>{")
        if fault:
            return self.reply(fault, {}, b"{}")
        connection = http.client.HTTPConnection(self.server.emulator)
        connection.request(self.command, self.path, body, dict(self.headers))
        answer = connection.getresponse()
        headers = {
            name: value.replace(self.server.emulator, self.server.address) for name, value in answer.getheaders()
        }
        return self.reply(answer.status, headers, answer.read())

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def reply(self, status, headers, body):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(gcs, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.emulator = os.environ["STORAGE_EMULATOR_HOST"].removeprefix("http://")
        server.address = f"127.0.0.1:{server.server_port}"
        server.fault = lambda method, path: None
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://{server.address}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


FAULTS = [("GET", 400), ("GET", 499), ("GET", "garbled"), ("POST", 400), ("POST", 404), ("PUT", 404), ("PUT", 410)]


def test_odd_answers_are_retried_and_then_explained(proxy, monkeypatch):
    for number, (method, fault) in enumerate(FAULTS):
        left = [fault] * 2
        proxy.fault = lambda asked, _, method=method, left=left: left.pop() if asked == method and left else None
        files.write_atomic(f"gs://bin/passing/{number}", b"data")
        assert files.read(f"gs://bin/passing/{number}") == b"data"
        assert not left

        proxy.fault = lambda asked, _, method=method, fault=fault: fault if asked == method else None
        with monkeypatch.context() as patch, pytest.raises(yoloprep.YoloprepError, match="cannot be reached"):
            patch.setattr(connections, "RETRY_SECONDS", 0)
            files.write_atomic(f"gs://bin/lasting/{number}", b"data")


def test_a_public_bucket_needs_no_credentials(proxy, tmp_path, monkeypatch):
    """The credentials are a file whose token server is the proxy, so no metadata server is asked."""
    for name, content in plain_files(2).items():
        files.write_atomic(f"gs://bin/public/{name}", (write(tmp_path, {name: content}) / name).read_bytes())
    expired = dict.fromkeys(["client_id", "client_secret", "refresh_token"], "x")
    expired |= {"type": "authorized_user", "token_uri": f"http://{proxy.address}/token"}
    write(tmp_path, {"credentials.json": json.dumps(expired)})
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "credentials.json"))
    monkeypatch.setenv("GCE_METADATA_ROOT", proxy.address)
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    connect = fs.GcsFileSystem
    monkeypatch.setattr(
        fs, "GcsFileSystem", lambda **given: connect(**given, endpoint_override=proxy.address, scheme="http")
    )
    monkeypatch.setattr(connections, "RETRY_SECONDS", 0)

    proxy.fault = lambda _, path: 400 if path == "/token" else None
    assert yoloprep.check("gs://bin/public")["splits"]["train"]["images"] == 2
    proxy.fault = lambda _, path: 400 if path == "/token" else 401
    with pytest.raises(yoloprep.YoloprepError, match="credentials"):
        yoloprep.check("gs://bin/public")
