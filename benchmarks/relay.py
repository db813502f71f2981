"""A TCP relay on loopback that makes a server seem far away."""

import asyncio
import contextlib
import threading


class Relay:
    """Delays each direction by half the round trip, and a new connection by a whole one."""

    def __init__(self, port, round_trip):
        self._upstream, self._delay = port, round_trip / 2
        self.moved = 0  # bytes, in both directions
        loop = asyncio.new_event_loop()
        self._server = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.port = self._server.sockets[0].getsockname()[1]
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _serve(self, near_reader, near_writer):
        await asyncio.sleep(2 * self._delay)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._upstream)
        await asyncio.gather(
            self._pump(near_reader, far_writer), self._pump(far_reader, near_writer)
        )

    async def _pump(self, reader, writer):
        loop = asyncio.get_running_loop()
        with contextlib.suppress(OSError):
            while chunk := await reader.read(1 << 20):
                self.moved += len(chunk)
                loop.call_later(self._delay, writer.write, chunk)
        await asyncio.sleep(self._delay * 2)
        writer.close()
