"""The HTTP API for operators, and for a command that runs far from the stack."""

import asyncio
from datetime import timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response

from remit_bus import Unavailable
from remit_contracts.api import (
    SHARED_OF_A_PROVIDER,
    SHARED_OF_A_REPOSITORY,
    Health,
    Parked,
    ServiceHealth,
    SharedSettings,
)
from remit_contracts.messages import Collected, CollectionRequest
from remit_contracts.operations import ParkedRequest, ServiceCheckRequest, Unparked, UnparkRequest
from remit_contracts.roles import ON_DEMAND, SERVICES, Party, Role
from remit_contracts.values import EVERY_CONTRACT, Digest
from remit_gateway import access, auth
from remit_gateway.access import By, checked
from remit_gateway.auth import Caller
from remit_gateway.dependencies import TheService
from remit_gateway.waiting import is_there
from remit_record import Trust
from remit_service import Service

_CHECKUP_SECONDS = 2
# No change can be approved, made, published and audited without each of these.
_ESSENTIAL = set(SERVICES) - {*ON_DEMAND, Party.INTAKE}
# Listed one by one, so that no new setting is shared by accident.
_SHARED: dict[str, Any] = {
    "providers": {"__all__": SHARED_OF_A_PROVIDER},
    "repositories": {"__all__": SHARED_OF_A_REPOSITORY},
    "registries": {"__all__": {"kind", "url"}},
    "evals": {"repeats", "image"},
    **dict.fromkeys(("prices", "agents", "scanners", "require", "branch_prefix"), True),
}

public = APIRouter()
private = APIRouter(prefix="/v1", dependencies=[Depends(auth.authenticated)])
for_approvers = APIRouter(prefix="/v1", dependencies=[Depends(auth.approver)])

ServiceName = Annotated[str, Path(json_schema_extra={"enum": list(SERVICES)})]


@public.get("/health")
async def health(service: TheService) -> Health:
    return Health(healthy=service.bus.is_connected, key=service.key.id)


@public.get("/ready", responses={503: {"model": Health}})
async def ready(service: TheService, response: Response) -> Health:
    """As `/health`, but 503 unless both the bus and the database answer."""
    if obstacle := await service.obstacle():
        response.status_code = 503
    return Health(healthy=obstacle is None, key=service.key.id)


@private.get("/services")
async def services(service: TheService) -> list[ServiceHealth]:
    return await asyncio.gather(*(_check_up(service, party) for party in SERVICES))


async def _check_up(service: Service, party: Party) -> ServiceHealth:
    essential = party in _ESSENTIAL
    if not await is_there(service, party):
        return ServiceHealth(name=party, essential=essential, running=False)
    try:
        checkup = await service.ask(
            EVERY_CONTRACT, ServiceCheckRequest(), _CHECKUP_SECONDS, to=party
        )
    except Unavailable:
        checkup = None
    return ServiceHealth(name=party, essential=essential, running=True, checkup=checkup)


@private.get("/services/{name}/parked")
async def parked(
    service: TheService,
    name: ServiceName,
    prefix: Annotated[str, Query(pattern=r"^[0-9a-f]{0,64}$")] = "",
) -> Parked:
    to = await _running(service, name)
    found = await service.ask(EVERY_CONTRACT, ParkedRequest(prefix=prefix), to=to)
    return Parked(service=name, **dict(found))


@for_approvers.post("/services/{name}/parked/{digest}")
async def unpark(
    service: TheService, name: ServiceName, digest: Annotated[Digest, Path()], drop: bool = False
) -> Unparked:
    """Check and handle a parked message as if it had just arrived or, with `drop`, forget it."""
    request = UnparkRequest(digest=digest, drop=drop)
    return await service.ask(EVERY_CONTRACT, request, to=await _running(service, name))


async def _running(service: Service, name: str) -> Party:
    if name not in SERVICES or not await is_there(service, Party(name)):
        raise HTTPException(404, f"no service called {name} is running")
    return Party(name)


@for_approvers.post("/collections")
async def collect(
    request: Request,
    service: TheService,
    older_than_seconds: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Collected:
    """Drop the logs, transcripts and sandboxes of contracts that have ended."""
    await request.app.state.transcripts.forget(timedelta(seconds=older_than_seconds))
    return await service.ask(
        EVERY_CONTRACT, CollectionRequest(older_than_seconds=older_than_seconds)
    )


@private.get("/keys", response_model_exclude_none=True)
@checked(By.ITSELF)
async def keys(caller: Caller, service: TheService) -> Trust:
    """The trust file: public keys only."""
    return access.trust_for(caller, service.trust)


@private.get("/settings")
@checked(By.ITSELF)
async def settings(caller: Caller, service: TheService) -> SharedSettings:
    config = service.config.limited_to(caller.reaches)
    return SharedSettings(
        config=config.model_dump(mode="json", include=_SHARED, exclude_none=True),
        prompts={role: config.prompt(Role(role)).decode() for role in config.prompts},
    )
