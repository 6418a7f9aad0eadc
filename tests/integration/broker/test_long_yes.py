"""The broker stores how long a yes lasts, for many contracts at once."""

import asyncio

from remit_broker import store
from remit_contracts.roles import Party
from support.servers import replicas_of
from support.waiting import eventually


async def test_a_locked_contract_is_waited_for_and_holds_up_no_other(wiring):
    async with replicas_of(Party.BROKER, wiring, 1) as (broker,):
        free, locked = contracts = ["a" * 12, "b" * 12]
        async with broker.transaction() as tx:
            for contract in contracts:
                await store.lock_authority(tx, contract)
        async with broker.transaction() as tx:
            await store.lock_authority(tx, locked)
            noting = asyncio.create_task(store.note_long_yes(broker.pool, set(contracts), 60))
            await eventually(lambda: store.long_yes_left(broker.pool, [free]))
            assert not noting.done()
            await store.lock_authority(tx, free)
        await noting
        assert await store.long_yes_left(broker.pool, [locked]) > 0
