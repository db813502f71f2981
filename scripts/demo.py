"""`make demo`: the short version of the tutorial, on a scripted model and in a temporary folder."""

import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from tests.support.machine import machine_env
from tests.support.model_server import ModelServer, call

EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "support-desk"
EXAMPLE_URL = "http://127.0.0.1:8700/mcp"
BAD_RULE = "- Offer a voucher to a customer who is unhappy."
PROGRAMS = {"dago": [sys.executable, "-m", "dago_cli"], "python": [sys.executable]}
# The user's own settings could send the demo to a real workspace, model, tracer or proxy.
FOREIGN = re.compile(r"(DAGO|OPENAI|LANGSMITH|LANGCHAIN|OTEL|SSL_CERT|SHOP)_|.*_PROXY$", re.I)


def support_model(ask):
    """What a model would do with the support agent's instructions, for the prompts used here."""
    if not (number := re.search(r"order (\d+)", ask.prompt)):
        return "Sorry! Have a voucher." if BAD_RULE in ask.system else "Sorry! Which order is it?"
    if not ask.results:
        return call("lookup", order=int(number[1]))
    if not ask.results[-1].startswith("{"):
        return ask.results[-1].rpartition(": ")[2]
    order = json.loads(ask.results[-1])
    if "refund" not in ask.prompt:
        return f"Your {order['item']} was delivered {order['days_since_delivery']} days ago."
    if order["days_since_delivery"] > 30:
        return "Sorry, we refund only within 30 days."
    return call("refund", order=int(number[1]))


def point_at(url, project):
    """Make a copy of the support agent use the orders server at this URL."""
    for path in (project / "tools.json", project / "tools.lock"):
        path.write_text(path.read_text("utf-8").replace(EXAMPLE_URL, url), "utf-8")


def say(text):
    print(f"\n# {text}", flush=True)


def arguments(command):
    program, *rest = shlex.split(command)
    return [*PROGRAMS[program], *rest]


def show(command):
    print(f"$ {command}", flush=True)
    subprocess.run(arguments(command), stdin=subprocess.DEVNULL, check=True, timeout=600)


def read(command):
    done = subprocess.run(arguments(command), capture_output=True, encoding="utf-8", timeout=600)
    return done.stdout.strip() if done.returncode == 0 else sys.exit(done.stderr)


@contextmanager
def started(command):
    """Run a server in the background. Gives a function that reads its next line of output."""
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as log,
        subprocess.Popen(arguments(command), stdout=subprocess.PIPE, stderr=log) as server,
    ):

        def next_line():
            if line := server.stdout.readline():
                return line.decode().strip()
            log.seek(0)
            sys.exit(f"`{command}` stopped:\n{log.read()}")

        try:
            yield next_line
        finally:
            server.terminate()
            # The pipe closes only once the process that Windows' launcher started has ended too.
            server.communicate()


def set_up(stack):
    """Move into a copy of the support agent, with a home, a model and servers of its own."""
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dago-demo-")))
    shutil.copytree(EXAMPLE / "agents" / "support", scratch / "support")
    for name in ("app.py", "orders/server.py"):
        shutil.copy(EXAMPLE / name, scratch / "support")
    stack.callback(os.chdir, Path.cwd())
    os.chdir(scratch / "support")

    model = stack.enter_context(ModelServer(support_model))
    for name in list(filter(FOREIGN.match, os.environ)):
        del os.environ[name]
    os.environ.update(machine_env(scratch / "home") | model.env)
    os.environ.update(NO_PROXY="*", PYTHONUTF8="1")
    os.environ.update(ORDERS_KEY=secrets.token_hex(), ORDERS_PORT="0")

    orders = stack.enter_context(started("python server.py"))
    serve = stack.enter_context(started("dago serve --port 0"))
    for _ in ("DAGO_ENDPOINT", "DAGO_API_KEY", "SSL_CERT_FILE"):
        name, _, value = shlex.split(serve())[1].partition("=")
        os.environ[name] = value
    point_at(url := orders(), Path.cwd())
    read(
        f"dago mcp-servers add --name orders --forward-user --header-env X-Api-Key=ORDERS_KEY {url}"
    )


def complain(customers):
    headers = {"Authorization": f"Bearer {os.environ['SHOP_KEY']}"}
    with httpx.Client(base_url=os.environ["DAGO_ENDPOINT"], headers=headers, timeout=120) as client:
        for number in range(customers):
            body = {"model": "support", "input": "I am unhappy.", "user": f"visitor-{number}"}
            client.post("/v1/responses", json=body).raise_for_status()


def tour():
    say("Deploy the support agent. It goes live only if its checks pass.")
    show("dago deploy --verify")
    os.environ["SHOP_KEY"] = read("dago admin key add shop --role app --agent support")

    say("An application calls it. The orders server knows which customer asks.")
    show('python app.py customer-2 "Please refund order 7."')
    show('python app.py customer-1 "Please refund order 7."')

    say("The refund waits until someone approves it.")
    thread = read("dago threads list --status paused").split("\t")[0]
    show(f"dago run --thread {thread} --approve")

    say(f"A new line in AGENTS.md passes the checks, and gets half of the customers:\n# {BAD_RULE}")
    with Path("AGENTS.md").open("a", encoding="utf-8") as instructions:
        instructions.write(BAD_RULE + "\n")
    show("dago deploy --canary 50")

    say("Customers complain. A monitor forbids vouchers, so dago withdraws the change.")
    complain(50)
    read("dago rollout status --watch")  # The server judges each run after its reply.
    show("dago rollout status")


def main():
    print("This is examples/support-desk. Its model is scripted, so it needs no key.")
    print("Everything else is real. Starting dago's server and the shop's ...", flush=True)
    with ExitStack() as stack:
        set_up(stack)
        tour()
    print("\nThe demo has cleaned up. docs/tutorial.md does this with a real model.")


if __name__ == "__main__":
    try:
        main()
    except subprocess.SubprocessError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
