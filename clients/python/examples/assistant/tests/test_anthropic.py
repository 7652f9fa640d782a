import anthropic
import pytest
from assistant import Forecast, ask_anthropic, forecast_anthropic


def test_parallel_calls_are_answered_in_one_message(backlot):
    calls = [{"tool": "temperature", "args": {"city": city}} for city in ("Oslo", "Lima")]
    backlot.anthropic.reply({"tools": calls}, "Go to Lima.")
    assert ask_anthropic("Where is it warmer?") == "Go to Lima."
    results = backlot.anthropic.requests[-1].json["messages"][-1]["content"]
    assert [result["content"] for result in results] == ["-3", "24"]


def test_structured_output(backlot):
    backlot.anthropic.reply({"json": {"city": "Oslo", "celsius": -3}})
    assert forecast_anthropic("Oslo?") == Forecast(city="Oslo", celsius=-3)


def test_a_429_is_retried(backlot):
    backlot.anthropic.reply({"error": {"kind": "rate_limit", "retry_after": "10ms"}}, "42")
    assert ask_anthropic("Well?") == "42"
    assert [r.status for r in backlot.anthropic.requests] == [429, 200]


def test_a_stream_that_is_reset_is_not_taken_for_an_answer(backlot):
    cut = backlot.fault(fake="anthropic", action="reset", after_events=2)
    backlot.anthropic.reply("It is cold in Oslo today.")
    with pytest.raises(anthropic.APIConnectionError):
        ask_anthropic("How is Oslo?")
    cut.heal()
    assert ask_anthropic("How is Oslo?") == "It is cold in Oslo today."
