from types import SimpleNamespace

from dago_cli.ui.progress import progress


def test_work_that_ends_after_an_interrupt_draws_no_bar():
    drawn = []
    with progress(SimpleNamespace(status=drawn.append), "Checking", 2) as advance:
        advance("first")
    advance("late")
    assert drawn[-2:] == ["Checking [##########..........] 1/2  first", ""]
