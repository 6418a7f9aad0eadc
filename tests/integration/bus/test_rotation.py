"""A service's key is replaced while events that it signed are still on their way."""

from remit_bus.outbox import SENDS_FOR_AN_UNKNOWN_KEY
from remit_config.home import write_private
from remit_contracts.messages import ApprovalRejected, CallEnded, CallVoided
from remit_contracts.roles import Party
from remit_record import Key
from remit_stack.keyring import keyring
from support.waiting import eventually


async def test_what_waited_through_a_rotation_is_signed_anew_and_handled(wiring, open_service):
    relay, ledger = await open_service(Party.RELAY), await open_service(Party.LEDGER)
    old, fresh, heard = relay.key, Key(Party.RELAY), []
    async with relay.transaction() as tx:
        sent = await tx.emit("c" * 12, CallVoided(call="a", reason=""))

    with keyring(wiring.home) as ring:
        ring.enrol(Party.RELAY, fresh.public, [Party.RELAY])
        ring.remove(*ring.named(old.id))
    # On a deployment, the trust file can arrive well before the key.
    await relay.pool.execute("UPDATE outbox SET due_at = now()")
    await relay.outbox.send_due()
    write_private(wiring.home.key_file(Party.RELAY), fresh.to_pem())
    await relay.pool.execute("UPDATE outbox SET due_at = now() + interval '1 second'")

    async def handle(_, event):
        heard.append((event.envelope.digest, event.signer.id))

    async def parked():
        return await ledger.pool.fetchval("SELECT count(*) FROM parked")

    async def settled():
        return heard and not await parked()

    ledger.on(CallEnded, handle)
    await ledger.start()
    await eventually(parked)
    await relay.start()
    await eventually(settled)
    assert heard == [(sent.digest, fresh.id)]


async def test_an_event_is_given_up_once_its_key_is_removed_or_long_unknown(wiring, open_service):
    gateway = await open_service(Party.GATEWAY)
    kept, removed, unknown = keys = [Key(name) for name in ("kept", "removed", "unknown")]
    with keyring(wiring.home) as ring:
        for key in (kept, removed):
            ring.enrol(key.name, key.public, [Party.APPROVER])
    said = ApprovalRejected(digest="c" * 64)
    async with gateway.transaction() as tx:
        for key in keys:
            await tx.carry("c" * 12, type(said), key.sign_event("c" * 12, said))

    async def still_sent(sends):
        await gateway.pool.execute("UPDATE outbox SET due_at = now(), sends = $1", sends)
        await gateway.outbox.send_due()
        rows = await gateway.pool.fetch("SELECT signature FROM outbox WHERE awaiting <> '{}'")
        return [key for key in keys if any(row["signature"].startswith(key.id) for row in rows)]

    assert await still_sent(1) == keys
    with keyring(wiring.home) as ring:
        ring.remove(*ring.named(removed.id))
    assert await still_sent(1) == [kept, unknown]
    assert await still_sent(SENDS_FOR_AN_UNKNOWN_KEY) == [kept]
