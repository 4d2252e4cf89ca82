"""Loops that call the user's function. Whatever ends one, it leaves none of its trials open."""

from collections.abc import Awaitable, Callable, Generator, Iterable
from typing import TYPE_CHECKING, Any

from streamsel import checks
from streamsel.selection.events import Event, Trial
from streamsel.selection.interrupts import HeldInterrupts
from streamsel.selection.ledger import Ledger

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future


class Driver:
    """Runs `loss` or `reward` on a ledger's trials. Events wait in `outbox` until handed over."""

    def __init__(
        self,
        ledger: Ledger[Any],
        outbox: list[Event],
        loss: Callable[[Trial[Any]], Any] | None,
        reward: Callable[[Trial[Any]], Any] | None,
    ) -> None:
        self._keyword, self._evaluate = checks.loss_or_reward(loss, reward)
        self._ledger = ledger
        self._outbox = outbox
        self._refuse_open_trials()

    def serial(self) -> Generator[None, None, None]:
        """Pauses whenever there are events."""
        while not self._ledger.done:
            with HeldInterrupts() as interrupts:
                while not self._outbox and (trial := self._ledger.ask()):
                    self._settle(trial, interrupts.allow, self._evaluate, trial)
                    interrupts.check()
            self._check_progress(bool(self._outbox))
            yield

    def parallel(self, executor: "Executor", concurrency: int) -> Generator[None, None, None]:
        from concurrent.futures import FIRST_COMPLETED, wait

        running: dict[Future[Any], Trial[Any]] = {}
        try:
            while not self._ledger.done:
                with HeldInterrupts() as interrupts:
                    while len(running) < concurrency and (trial := self._ledger.ask()):
                        try:
                            running[executor.submit(self._evaluate, trial)] = trial
                        except BaseException:
                            self._outbox += self._ledger.expire(trial)
                            raise
                    self._check_progress(bool(running))
                    finished = interrupts.allow(wait, running, None, FIRST_COMPLETED).done
                    for future in [future for future in running if future in finished]:
                        self._settle(running.pop(future), future.result)
                yield
        except (Exception, GeneratorExit):
            # These trials are paid for, so their outcomes are worth the wait. After Ctrl-C not.
            wait(running)
            raise
        finally:
            self._salvage(running.items())

    async def concurrent(self, concurrency: int, deliver: Callable[[], Awaitable[None]]) -> None:
        import asyncio

        async def evaluate(trial: Trial[Any]) -> Any:
            outcome = self._evaluate(trial)
            return await outcome if isinstance(outcome, Awaitable) else outcome

        running: dict[asyncio.Task[Any], Trial[Any]] = {}
        try:
            while not self._ledger.done:
                while len(running) < concurrency and (trial := self._ledger.ask()):
                    running[asyncio.create_task(evaluate(trial))] = trial
                self._check_progress(bool(running))
                if running:
                    await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for task in [task for task in running if task.done()]:
                    self._settle(running.pop(task), task.result)
                await deliver()
        except Exception:
            if running:
                await asyncio.wait(running)
            raise
        finally:
            self._salvage(running.items())

    def _settle(self, trial: Trial[Any], outcome: Callable[..., Any], *arguments: Any) -> None:
        try:
            self._outbox += self._ledger.tell(trial, **{self._keyword: outcome(*arguments)})
        except BaseException:
            self._outbox += self._ledger.expire(trial)
            raise

    def _salvage(self, running: Iterable[tuple[Any, Trial[Any]]]) -> None:
        for future, trial in running:
            if future.done() and not future.cancelled() and future.exception() is None:
                try:
                    self._settle(trial, future.result)
                except ValueError:
                    continue  # expired; the error that ended the run is the one to show
            else:
                future.cancel()
                self._outbox += self._ledger.expire(trial)

    def _refuse_open_trials(self) -> None:
        if self._ledger.pending:
            raise RuntimeError(
                f"{len(self._ledger.pending)} trials asked for earlier are open, and later "
                "outcomes would wait for them: tell or expire those in selector.pending"
            )

    def _check_progress(self, busy: bool) -> None:
        if not (busy or self._ledger.done):
            self._refuse_open_trials()
            raise RuntimeError("there is no trial to run: the selector waits for `observe`")
