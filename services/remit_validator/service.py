"""The validator's two orders: prepare an environment, and validate a candidate."""

from functools import partial

from remit_bus import Service, housekeeping
from remit_contracts.evidence import Validation
from remit_contracts.orders import PreparationOrdered, ValidationOrdered
from remit_contracts.results import EnvironmentPrepared, ValidationFinished
from remit_validator import memos, preparation
from remit_validator.examination import Examination
from remit_worker import HookRunner, Job, RecentSources, out_of_scope, take_orders


async def install(service: Service) -> None:
    recent = await RecentSources.of(service)
    await take_orders(service, PreparationOrdered, _prepare, recent)
    await take_orders(service, ValidationOrdered, _validate, recent)
    service.repeat(partial(memos.forget_unused, service), every=housekeeping.EVERY_SECONDS)


async def _prepare(job: Job[PreparationOrdered]) -> EnvironmentPrepared:
    service, source, environment = job.service, job.contract.source, job.contract.environment
    bench, config = await job.bench(None), service.config
    hooks = HookRunner.of(job, bench.driver)
    # A script that the hook names decides what is prepared, as one that `setup` names does.
    steps = (*environment.setup, *filter(None, [hooks.hooks.after_create]))
    whole = environment.model_copy(update={"setup": steps})
    key = memos.key_of(
        # One repository's setup is never trusted to prepare another's.
        source.url,
        environment.setup,
        hooks.hooks.after_create,
        preparation.inputs_of(whole, await bench.repository.listing(source.commit)),
        preparation.toolchain_of(environment, config),
        config.setup.model_dump(),
    )
    if known := await memos.recall(service, key):
        return await job.result(EnvironmentPrepared, environment=known, reused=True)
    archive = await preparation.prepare(
        bench, source.commit, config.setup, job.bounds, job.note, hooks
    )
    prepared = await service.artifacts.put_file(archive)
    await memos.remember(service, key, prepared)
    return await job.result(EnvironmentPrepared, environment=prepared, reused=False)


async def _validate(job: Job[ValidationOrdered]) -> ValidationFinished:
    candidate = job.order.candidate
    bench = await job.bench(candidate)
    if outside := await out_of_scope(bench.repository, job.contract, candidate):
        # Its tests never run: a change that nobody approved is not executed either.
        validation = Validation(
            commit=candidate.commit, tree=candidate.tree, outcome="out_of_scope", violations=outside
        )
    else:
        validation = await Examination(job, bench).validation()
    if validation.outcome == "failed":
        await job.keep_remains()
    return await job.result(ValidationFinished, validation=validation)
