"""Middleware for `served` that goes wrong at a chosen request."""

import dataclasses

from tests.support.served import DropConnection, Response, error_response


def is_create(request):
    return request.method == "POST" and request.route == "/agents"


def is_commit(request):
    return request.method == "POST" and request.path.endswith("/directories/commits")


def is_patch(request):
    return request.method == "PATCH"


def is_write(request):
    return request.method != "GET"


def is_hub(request):
    return "/hub/" in request.path or "/commits/" in request.path


def is_list(request):
    return request.method == "GET" and request.route == "/agents"


def at(served, when, layer, *, times=1):
    """Pass the next `times` requests for which `when` holds through `layer`."""
    left = [times]

    def middleware(request, forward):
        if left[0] and when(request):
            left[0] -= 1
            return layer(request, forward)
        return forward(request)

    served.middleware.append(middleware)


def just_before(action):
    def layer(request, forward):
        action()
        return forward(request)

    return layer


def answer(status, detail="No."):
    return lambda request, forward: error_response(status, "fault", detail)


def drop_request(request, forward):
    raise DropConnection


def drop_reply(request, forward):
    forward(request)
    raise DropConnection


def html_reply(request, forward):
    forward(request)
    return Response(b"<html><h1>502 Bad Gateway</h1></html>", 502, {"content-type": "text/html"})


def truncated_reply(request, forward):
    return Response(b'{"id": "0', forward(request).status, {"content-type": "application/json"})


def drop_extras(request, forward):
    """A workspace that takes `extras`, keeps none, and no longer shows those that it had."""
    if isinstance(request.body, dict):
        body = {key: value for key, value in request.body.items() if key != "extras"}
        request = dataclasses.replace(request, body=body)
    response = forward(request)
    if isinstance(response.body, dict):
        for agent in response.body.get("items") or [response.body]:
            agent.pop("extras", None)
    return response
