import asyncio

from wattkeep.services.embedded.loop import RateLimiter


async def test_a_stop_ends_the_wait_of_a_slow_run():
    stop = asyncio.Event()
    waiting = asyncio.create_task(RateLimiter(speed=1e-6).wait(stop))
    assert not (await asyncio.wait([waiting], timeout=0.05))[0]

    stop.set()
    await asyncio.wait_for(waiting, 60)
