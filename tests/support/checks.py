"""Writing checks.toml in tests."""


def toml(**checks):
    """A check for each keyword, whose name is its prompt too."""
    return "".join(
        f'[[check]]\nname = "{n}"\nprompt = "{n}"\n{rules}\n' for n, rules in checks.items()
    )


def lock(server, **descriptions):
    """A tools.lock."""
    schema = {"type": "object", "properties": {"query": {"type": "string"}}}
    tools = [
        {"url": server.url, "name": name, "description": text, "input_schema": schema}
        for name, text in descriptions.items()
    ]
    return {"tools.lock": {"version": 1, "tools": tools}}
