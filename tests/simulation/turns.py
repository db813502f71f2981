"""Running several deployers so that a seed alone decides how they interleave."""

import threading


class Turns:
    """Each deployer has a thread, but only the one whose turn it is runs."""

    def __init__(self, rng):
        self._rng = rng
        self._gates = {}
        self._done = threading.Semaphore(0)
        self._errors = []

    def run(self, jobs):
        threads = [threading.Thread(target=self._work, args=(job,), daemon=True) for job in jobs]
        self._gates = {thread: threading.Semaphore(0) for thread in threads}
        for thread in threads:
            thread.start()
        self._pass()
        self._done.acquire()
        if self._errors:
            raise self._errors[0]

    def offer(self):
        """Let any deployer, perhaps this one, go on."""
        gate = self._gates.get(threading.current_thread())
        if gate and len(self._gates) > 1:
            self._pass()
            gate.acquire()

    def _work(self, job):
        self._gates[threading.current_thread()].acquire()
        try:
            job()
        except BaseException as error:
            self._errors.append(error)
        del self._gates[threading.current_thread()]
        self._pass()

    def _pass(self):
        (self._rng.choice(list(self._gates.values())) if self._gates else self._done).release()
