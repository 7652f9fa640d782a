"""One script serves either vendor."""

import pytest
from assistant import CLAUDE, GPT, Forecast, forecaster

pytestmark = [
    pytest.mark.asyncio,
    pytest.mark.parametrize("vendor, model", [("openai", GPT), ("anthropic", CLAUDE)]),
]
COLD = {"tool": "final_result", "args": {"city": "Oslo", "celsius": -3}}


async def forecast(vendor, model):
    async with forecaster(f"{vendor}:{model}") as agent:
        return (await agent.run("How is Oslo?")).output


async def test_a_tool_loop_ends_in_structured_output(backlot, vendor, model):
    fake = backlot.fake(vendor)
    fake.reply({"tool": "temperature", "args": {"city": "Oslo"}}, COLD)
    assert await forecast(vendor, model) == Forecast(city="Oslo", celsius=-3)
    assert '"-3"' in fake.requests[1].body


async def test_the_model_is_told_what_is_wrong_with_its_output(backlot, vendor, model):
    fake = backlot.fake(vendor)
    fake.reply({"tool": "final_result", "args": {"city": "Oslo", "celsius": "chilly"}}, COLD)
    assert (await forecast(vendor, model)).celsius == -3
    assert "valid integer" in fake.requests[1].body


async def test_a_429_and_a_reset_are_retried(backlot, vendor, model):
    fake = backlot.fake(vendor)
    fake.reply({"error": {"kind": "rate_limit", "retry_after": "10ms"}}, COLD)
    backlot.fault(fake=vendor, action="reset", nth=2)
    assert (await forecast(vendor, model)).celsius == -3
    assert len(fake.requests) == 3
