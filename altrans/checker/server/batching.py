"""Dynamic batching: requests that arrive while the policy is busy form the next batch."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import methodcaller
from typing import Any

from fastapi import HTTPException

from altrans.checker.checker import Checker, CorrectionResult
from altrans.checker.server.config import ServerConfig
from altrans.checker.server.metrics import ServerMetrics
from altrans.checker.server.policy_reloader import PolicyReloader
from altrans.text.sentences import split_sentences

MAX_BATCH_CHARACTERS = 20_000
_PREFETCH_CHARACTERS = 2_500


@dataclass(frozen=True, slots=True)
class _CorrectionCall:
    image: bytes | None
    words: frozenset[str]

    def __call__(self, checker: Checker, texts: list[str]) -> list[CorrectionResult]:
        return checker.correct(texts, [self.image] * len(texts), words=self.words)


@dataclass(frozen=True, slots=True, eq=False)
class _QueuedRequest:
    function: Callable[[Checker, list[str]], Sequence[Any]]
    """Requests with equal functions can share a batch."""

    text: str
    future: asyncio.Future[Any] = field(default_factory=asyncio.Future)


class RequestBatcher:
    """Each call returns (policy version, result). Cancelling a call removes its request from the queue."""

    def __init__(self, policy: PolicyReloader, config: ServerConfig, metrics: ServerMetrics) -> None:
        self._policy, self._config, self._metrics = policy, config, metrics
        self._queue: list[_QueuedRequest] = []
        self._has_requests = asyncio.Event()
        metrics.queue_length.set_function(lambda: len(self._queue))

    async def correct_text(
        self, text: str, image: bytes | None = None, words: Sequence[str] = ()
    ) -> tuple[str, CorrectionResult]:
        self.check_text_length(text)
        await self.prefetch_predictions(text, image)
        return await self._submit_request(_QueuedRequest(_CorrectionCall(image, frozenset(words)), text))

    async def prefetch_predictions(self, text: str, image: bytes | None) -> None:
        """If `text` is long, fill the checker's sentence cache one chunk at a time.

        A running batch cannot be interrupted. Between chunks, other requests run and cancellation takes effect.
        """
        if len(text) <= 2 * _PREFETCH_CHARACTERS:
            return
        start = 0
        for _, end in await asyncio.to_thread(split_sentences, text):
            if end - start >= _PREFETCH_CHARACTERS:
                await self.run_unbatched(methodcaller("correct", [text[start:end]], [image]))
                start = end

    async def run_unbatched[T](self, function: Callable[[Checker], T]) -> tuple[str, T]:
        """Run `function` in its turn in the queue, as a batch of its own."""
        return await self._submit_request(_QueuedRequest(lambda checker, _: [function(checker)], ""))

    def check_text_length(self, text: str) -> None:
        if len(text) > (limit := self._config.max_characters):
            raise HTTPException(413, f"the text has {len(text):,} characters; max_characters is {limit:,}")

    async def process_queue(self) -> None:
        while True:
            await self._has_requests.wait()
            self._has_requests.clear()
            while self._queue:
                batch = self._pop_batch()
                self._metrics.batch_size.observe(len(batch))
                await self._run_batch(batch)

    async def _submit_request(self, request: _QueuedRequest) -> Any:
        if len(self._queue) >= self._config.max_queue:
            raise HTTPException(503, "the server is busy; try again shortly", {"Retry-After": "1"})
        self._queue.append(request)
        self._has_requests.set()
        try:
            return await request.future
        finally:
            if request in self._queue:
                self._queue.remove(request)

    def _pop_batch(self) -> list[_QueuedRequest]:
        """The oldest request, plus the compatible ones that fit in `MAX_BATCH_CHARACTERS`."""
        oldest, *others = self._queue
        batch, capacity = [oldest], MAX_BATCH_CHARACTERS - len(oldest.text)
        self._queue = []
        for request in others:
            if request.function == oldest.function and len(request.text) <= capacity:
                batch.append(request)
                capacity -= len(request.text)
            else:
                self._queue.append(request)
        return batch

    async def _run_batch(self, batch: list[_QueuedRequest]) -> None:
        checker = self._policy.checker
        try:
            results = await asyncio.to_thread(batch[0].function, checker, [request.text for request in batch])
        except Exception as error:
            for request in (request for request in batch if not request.future.cancelled()):
                if len(batch) == 1:
                    request.future.set_exception(error)
                else:  # Retry individually, so that only the faulty request fails.
                    await self._run_batch([request])
        else:
            for request, result in zip(batch, results, strict=True):
                if not request.future.cancelled():
                    request.future.set_result((checker.version, result))
