import pytest

from dago_cli.core.prices import estimated_cost, priced
from dago_cli.core.usage import Tokens, by_model
from tests.support.projects import make_project

HAIKU = "anthropic:claude-haiku-5-5"


def list_price(input_tokens, output_tokens):
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    return float(calc_price(usage, "claude-haiku-5-5", provider_id="anthropic").total_price)


def test_a_sum_keeps_the_price_of_each_call():
    long, short = Tokens(HAIKU, 150_000, 10), Tokens(HAIKU, 75_000, 5)
    assert list_price(150_000, 10) > 4 * list_price(75_000, 5)
    usage = by_model(map(priced, [long, short, short]))
    assert estimated_cost(usage) == pytest.approx(
        list_price(150_000, 10) + 2 * list_price(75_000, 5)
    )


def test_a_sum_that_was_stored_without_a_cost_is_still_estimated():
    usage = by_model([Tokens(HAIKU, 150_000, 10), priced(Tokens(HAIKU, 150_000, 10))])
    assert estimated_cost(usage) == pytest.approx(
        2 * list_price(75_000, 5) + list_price(150_000, 10)
    )


@pytest.mark.slow
def test_a_long_call_has_its_whole_price_wherever_it_is_shown(dago, model, monkeypatch, tmp_path):
    monkeypatch.setattr("tests.support.model_apis.INPUT_TOKENS", 150_000)
    make_project(tmp_path, model=model.use("anthropic", monkeypatch))
    dago("deploy", "-w", "local").ok()
    run = dago("run", "Hello.", "-w", "local", "--json").ok().json
    thread = dago("threads", "show", run["thread_id"], "-w", "local", "--json").ok().json
    usage = dago("usage", "-w", "local", "--json").ok().json
    costs = [run["usage"]["cost"], thread["usage"]["cost"], usage["cost"]]
    assert costs == pytest.approx([list_price(150_000, 10)] * 3)
