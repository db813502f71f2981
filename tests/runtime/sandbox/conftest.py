import asyncio
import inspect

from tests.support.sandbox import index, scratch  # noqa: F401


def pytest_pyfunc_call(pyfuncitem):
    """Some of the standard tests are coroutines."""
    if not inspect.iscoroutinefunction(test := pyfuncitem.obj):
        return None
    asyncio.run(
        test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters})
    )
    return True
