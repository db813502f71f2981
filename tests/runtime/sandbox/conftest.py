from tests.support.sandbox import index, scratch  # noqa: F401
