"""Stand-ins for GitHub: its comment API on loopback, and how its runner reads a step's output."""

import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl, unquote, urlsplit

REPOSITORY = "example/agents"
PULL_REQUEST = 7
JOB_LOGIN = "github-actions[bot]"


def pull_request_event(**commits):
    """The keywords are `head` and `base`."""
    sides = {side: {"sha": commit} for side, commit in commits.items()}
    return {"number": PULL_REQUEST, "pull_request": {"number": PULL_REQUEST, **sides}}


def read_outputs(text):
    """The file GITHUB_OUTPUT, as (name, value) pairs."""
    lines, pairs = iter(text.split("\n")), []
    for line in filter(None, lines):
        name, sign, rest = re.fullmatch(r"(.+?)(=|<<)(.*)", line).groups()
        pairs.append((name, rest if sign == "=" else "\n".join(iter(lines.__next__, rest))))
    return pairs


def read_commands(log):
    """What the runner would obey in a log, as (name, properties, message)."""
    assert "##[" not in log
    found = []
    for line in re.split(r"\r\n|\r|\n", log):
        if match := re.fullmatch(r"\s*::([^ :]*) ?(.*?)::(.*)", line):
            pairs = (pair.split("=", 1) for pair in match[2].split(",") if pair)
            found.append((match[1], {k: unquote(v) for k, v in pairs}, unquote(match[3])))
    return found


class GitHub:
    """`login` owns the token. `override(method, path)` may give (status, body, headers)."""

    token = "stand-in-github-token"

    def __init__(self):
        self.reset()

    def reset(self):
        self.comments, self.requests = [], []
        self.login, self.read_only = JOB_LOGIN, False
        self.head, self.graphql_path = "", "/graphql"
        self.override = lambda method, path: None
        self._ids = itertools.count(1)

    def add(self, body, login):
        self.comments.append({"id": next(self._ids), "body": body, "user": {"login": login}})
        return self.comments[-1]

    def __enter__(self):
        # HTTPServer would look up this machine's name, which can stall on macOS.
        self._server = ThreadingTCPServer(("127.0.0.1", 0), _Handler)
        self._server.daemon_threads = True
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, method, path, query, authorization, body):
        self.requests.append((method, path))
        if answer := self.override(method, path):
            return answer
        if authorization != f"Bearer {self.token}":
            return 401, {"message": "Bad credentials"}, {}
        if path == self.graphql_path:
            return 200, {"data": {"viewer": {"login": self.login}}}, {}
        if path == "/user" and not self.login.endswith("[bot]"):
            return 200, {"login": self.login}, {}
        if path == "/user" or (self.read_only and method != "GET"):
            return 403, {"message": "Resource not accessible by integration"}, {}
        if body and len(body["body"]) > 65_536:
            return 422, {"message": "Body is too long"}, {}
        if path == f"/repos/{REPOSITORY}/pulls/{PULL_REQUEST}":
            return 200, {"head": {"sha": self.head}}, {}
        issues = f"/repos/{REPOSITORY}/issues"
        if path == f"{issues}/{PULL_REQUEST}/comments":
            if method == "POST":
                return 201, self.add(body["body"], self.login), {}
            return self._page(path, int(query.get("page", 1)), int(query.get("per_page", 30)))
        for comment in self.comments:
            if (method, path) == ("PATCH", f"{issues}/comments/{comment['id']}"):
                comment.update(body)
                return 200, comment, {}
        return 404, {"message": "Not Found"}, {}

    def _page(self, path, page, size):
        size = min(size, 100)
        link = {"Link": f'<{self.url}{path}?page={page + 1}&per_page={size}>; rel="next"'}
        more = len(self.comments) > page * size
        return 200, self.comments[(page - 1) * size : page * size], link if more else {}


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body, headers = self.server.github.answer(
            self.command,
            url.path,
            dict(parse_qsl(url.query)),
            self.headers.get("Authorization"),
            json.loads(sent) if sent else None,
        )
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    do_GET = do_POST = do_PATCH = _handle

    def log_message(self, *_):
        pass
