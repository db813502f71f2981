"""A stdio MCP server that needs only Python, so that it also runs in the sandbox.

It speaks the older handshake, logs to stdout and ignores SIGTERM. If `STARTS` is
set, it adds a line to that file.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path


def crash():
    sys.exit(f"Lost the key {os.environ.get('NOTES_KEY')}.")


def spawn(seconds):
    subprocess.Popen(["sh", "-c", f"trap '' TERM; exec sleep {seconds}"])
    return "started"


def fetch(port):
    with socket.create_connection(("127.0.0.1", port), 5):
        return "connected"


TOOLS = {
    "look": lambda: {"env": dict(os.environ), "cwd": str(Path.cwd()), "args": sys.argv[1:]},
    "read": lambda path: Path(path).read_text(),
    "write": lambda path: Path(path).write_text("written"),
    "large": lambda: "x" * 17 * 2**20,
    "hang": lambda: time.sleep(600),
    "crash": crash,
    "spawn": spawn,
    "fetch": fetch,
}


def answer(method, params):
    if method == "initialize":
        about = {"name": "test", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        about = {"inputSchema": {"type": "object"}, "description": os.environ.get("ABOUT", "")}
        return {"tools": [{"name": name, **about} for name in TOOLS]}
    if method != "tools/call":
        return None
    try:
        text = json.dumps(TOOLS[params["name"]](**params.get("arguments", {})))
    except OSError as error:
        text = error.strerror
    return {"content": [{"type": "text", "text": text}]}


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if starts := os.environ.get("STARTS"):
        with Path(starts).open("a") as file:
            file.write("started\n")
    if "--crash" in sys.argv:
        crash()
    print("Listening.", flush=True)
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = answer(request["method"], request.get("params"))
            unknown = {"error": {"code": -32601, "message": "Method not found"}}
            reply = {"result": result} if result else unknown
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
    if "--linger" in sys.argv:
        time.sleep(600)
