import openai
import pytest
from assistant import Forecast, ask_openai, forecast_openai


def test_the_result_of_a_tool_goes_back_to_the_model(backlot):
    backlot.openai.reply({"tool": "temperature", "args": {"city": "Oslo"}}, "Cold.")
    assert ask_openai("How is Oslo?") == "Cold."
    result = backlot.openai.requests[-1].json["messages"][-1]
    assert (result["role"], result["content"]) == ("tool", "-3")


def test_structured_output(backlot):
    backlot.openai.reply({"json": {"city": "Lima", "celsius": 24}})
    assert forecast_openai("Lima?") == Forecast(city="Lima", celsius=24)
    assert backlot.openai.requests[0].json["text"]["format"]["strict"]


def test_a_429_is_retried(backlot):
    backlot.openai.reply({"error": {"kind": "rate_limit", "retry_after": "10ms"}}, "42")
    assert ask_openai("Well?") == "42"
    assert [r.status for r in backlot.openai.requests] == [429, 200]


def test_it_gives_up_after_three_429s(backlot):
    backlot.openai.reply({"error": {"kind": "rate_limit", "retry_after": "10ms"}}, times=3)
    with pytest.raises(openai.RateLimitError):
        ask_openai("Well?")


def test_a_reset_is_retried_with_the_same_request(backlot):
    backlot.fault(fake="openai", action="reset", nth=1)
    backlot.openai.reply("42")
    assert ask_openai("Well?") == "42"
    first, second = backlot.openai.requests
    assert first.json == second.json


def test_a_reply_can_depend_on_the_request(backlot):
    backlot.openai.reply(lambda request: request.json["messages"][0]["content"].upper(), times=2)
    assert [ask_openai("one"), ask_openai("two")] == ["ONE", "TWO"]
