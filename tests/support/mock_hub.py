"""As much of the Hugging Face Hub as uploading and downloading a small repository needs, on this machine."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "0" * 40


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, repos = self.rfile.read(int(self.headers["Content-Length"])), self.server.repos
        if self.path == "/api/repos/create":
            wish = json.loads(body)
            name = "{organization}/{name}".format_map(wish)
            private = wish["visibility"] == "private" if wish.get("visibility") else wish.get("private")
            self.server.private.setdefault(name, self.server.private_by_default if private is None else private)
            repos.setdefault(name, {})
            self.answer({"url": f"{self.server.url}/{name}"})
        elif "/preupload/" in self.path:
            plain = {"uploadMode": "regular", "shouldIgnore": False}
            self.answer({"files": [{"path": each["path"], **plain} for each in json.loads(body)["files"]]})
        elif found := re.match(r"/api/models/(.*)/commit/", self.path):
            files = [each["value"] for each in map(json.loads, body.splitlines()) if each["key"] == "file"]
            for each in map(json.loads, body.splitlines()):
                if each["key"] == "deletedFile":
                    del repos[found[1]][each["value"]["path"]]
            repos[found[1]] |= {each["path"]: base64.b64decode(each["content"]) for each in files}
            self.answer({"commitUrl": f"{self.server.url}/{found[1]}/commit/{COMMIT}", "commitOid": COMMIT})
        else:
            self.answer({"errors": [], "warnings": []})

    def do_GET(self):
        path, repos = unquote(urlsplit(self.path).path), self.server.repos
        if (found := re.match(r"/api/models/(.*)/tree/", path)) and found[1] in repos:
            self.answer([{"type": "file", "path": name, "size": 1, "oid": COMMIT} for name in repos[found[1]]])
        elif (name := path.removeprefix("/api/models/").removesuffix("/revision/main")) in repos:
            self.answer({"id": name, "sha": COMMIT, "private": self.server.private[name]})
        elif (found := re.match(r"/(.*)/resolve/[^/]*/(.*)", path)) and found[1] in repos:
            self.answer(repos[found[1]][found[2]])
        else:
            self.answer({"error": "Repository not found"}, 404)

    do_HEAD = do_GET

    def answer(self, content, status=200):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        headers = {"Content-Length": len(data), "ETag": f'"{hashlib.sha1(data).hexdigest()}"', "X-Repo-Commit": COMMIT}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data * (self.command != "HEAD"))

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    """Gives the server. `repos` has each repository's files, and `variables` point a new process at it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repos, server.url = {}, f"http://127.0.0.1:{server.server_port}"
        server.private, server.private_by_default = {}, False
        server.variables = {"HF_ENDPOINT": server.url, "HF_TOKEN": "mock", "HF_HOME": "hf", "NO_PROXY": "127.0.0.1"}
        server.variables |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1", "HF_HUB_OFFLINE": "0"}
        server.variables |= {"HF_HUB_ETAG_TIMEOUT": "60", "HF_HUB_DOWNLOAD_TIMEOUT": "60"}
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server
        finally:
            server.shutdown()
