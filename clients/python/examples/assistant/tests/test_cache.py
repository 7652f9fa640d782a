"""Redis is the real one: `[service.redis]` in pyproject.toml starts it around the suite."""

import redis
from assistant import ask_once


def test_the_second_answer_comes_from_redis(backlot):
    backlot.openai.reply("42")
    assert [ask_once("Well?"), ask_once("Well?")] == ["42", "42"]
    assert len(backlot.openai.requests) == 1
    with redis.Redis() as cache:
        assert cache.ttl("Well?") > 0
