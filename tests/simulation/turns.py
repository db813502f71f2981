"""Running threads so that a seed alone decides how they interleave."""

import threading

HUNG_SECONDS = 120


class Turns:
    """Each job has a thread, but only the one whose turn it is runs."""

    def __init__(self, rng):
        self._rng = rng
        self._waiting = {}  # each sleeping thread's gate, and what must hold for it to go on
        self._stuck = False

    def each(self, call, items):
        """Call on all items at once. The results keep their order."""
        if len(items) == 1:
            return [call(items[0])]
        results, errors = {}, []

        def work(index, gate):
            gate.acquire()
            try:
                results[index] = call(items[index])
            except BaseException as error:
                errors.append(error)
            self._pass()

        for index in range(len(items)):
            gate = self._gate(lambda: True)
            threading.Thread(target=work, args=(index, gate), daemon=True).start()
        self.wait_until(lambda: len(results) + len(errors) == len(items))
        if errors:
            raise errors[0]
        return [results[index] for index in range(len(items))]

    def offer(self):
        """Let any thread, perhaps this one, go on."""
        if self._waiting:
            self._sleep(lambda: True)

    def wait_until(self, condition):
        if not condition():
            self._sleep(condition)

    def _sleep(self, condition):
        gate = self._gate(condition)
        self._pass()
        woken = gate.acquire(timeout=HUNG_SECONDS)
        assert woken, "hung: a real lock is held during a request (see World.locks)"
        assert not self._stuck, "deadlock: every thread waits for another"

    def _gate(self, condition):
        gate = threading.Lock()
        gate.acquire()
        self._waiting[gate] = condition
        return gate

    def _pass(self):
        ready = [gate for gate, condition in self._waiting.items() if condition()]
        self._stuck |= not ready
        gate = self._rng.choice(ready) if ready else next(reversed(self._waiting))
        del self._waiting[gate]
        gate.release()


class TurnLock:
    """Stands in for a Lock, an RLock or a Condition. Waiting for it passes the turn on."""

    def __init__(self, turns):
        self._turns = turns
        self._holders = []

    def __enter__(self):
        me = threading.current_thread()
        self._turns.wait_until(lambda: not self._holders or self._holders[0] is me)
        self._holders.append(me)

    def __exit__(self, *_):
        self._holders.pop()

    def wait_for(self, condition):
        held, self._holders = self._holders, []
        try:
            self._turns.wait_until(lambda: not self._holders and condition())
        finally:
            self._holders = held

    def notify_all(self):
        """Every condition is tried at each change of turn."""
