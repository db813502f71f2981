"""The parent of a stdio server on POSIX, which ends it once dago is gone, also after `kill -9`.

It runs as a script, without dago on its path, and leads the server's process group. Its orders
come in a variable, since anyone on the machine can read a command line.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time

ORDERS = "DAGO_STDIO"
GRACE_SECONDS = 0.5


def main() -> None:
    orders = json.loads(os.environ[ORDERS])
    # SIGTERM is sent to the whole group. The server would inherit SIG_IGN, but not a handler.
    signal.signal(signal.SIGTERM, lambda *_: None)
    threading.Thread(target=_end_with, args=[orders["dago"]], daemon=True).start()
    try:
        if code := subprocess.call(orders["argv"], env=orders["env"], pass_fds=orders["fds"]):
            sys.stderr.write(f"[exit code {code}]\n")
    except OSError as error:
        sys.stderr.write(f"{orders['argv'][0]}: {error.strerror}\n")
    finally:
        os.killpg(0, signal.SIGKILL)  # whatever the server left behind


def _end_with(dago: int) -> None:
    while os.getppid() == dago:
        time.sleep(0.2)
    os.killpg(0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
