"""The feedback API. The store is injected as a `FeedbackSink`."""

from collections.abc import Sequence
from typing import Annotated, Literal, Protocol

from fastapi import APIRouter, Path
from pydantic import BaseModel, ConfigDict, Field

MAX_SENTENCE_LENGTH = 2000
RANDOM_WRITER_ID_PATTERN = "^[0-9a-f]{32}$"
"""The API erases feedback only under such ids, because anyone could guess a name."""


class Feedback(BaseModel):
    """A writer's or a teacher's decision on one sentence."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    writer: str = Field(min_length=1, max_length=200)
    """The name or id of the sentence's author, by which feedback is deleted."""

    verdict: Literal["accept", "reject", "rewrite", "teacher"]
    draft: str = Field(min_length=1, max_length=MAX_SENTENCE_LENGTH)
    """The original sentence."""

    suggestion: str = Field(min_length=1, max_length=MAX_SENTENCE_LENGTH)
    """The sentence after the decision."""

    offered: str | None = Field(default=None, max_length=MAX_SENTENCE_LENGTH)
    """The sentence with the policy's edits that the decision concerns."""

    policy: str | None = Field(default=None, max_length=64)
    """The version of that policy."""


class FeedbackWithdrawal(Feedback):
    writer: str = Field(pattern=RANDOM_WRITER_ID_PATTERN)


class FeedbackStoreError(OSError):
    """The store is unusable, through no fault of the request."""


class FeedbackSink(Protocol):
    """Each method returns the number of rows that it added or erased, once the change is durable."""

    def add_feedback(self, feedback: Sequence[Feedback]) -> int: ...

    def withdraw_feedback(self, feedback: Sequence[Feedback]) -> int: ...

    def delete_feedback(self, writer: str) -> int: ...


def create_feedback_router(store: FeedbackSink) -> APIRouter:
    router = APIRouter(prefix="/api/feedback", tags=["Feedback"])

    @router.post("", status_code=201)
    def add_feedback(feedback: Feedback) -> dict[str, int]:
        """Store one decision. It is on disk before the response is sent. Idempotent."""
        return {"stored": store.add_feedback([feedback])}

    @router.post("/withdraw")
    def withdraw_feedback(feedback: FeedbackWithdrawal) -> dict[str, int]:
        """Erase the decision that was stored with the same body. Idempotent."""
        return {"deleted": store.withdraw_feedback([feedback])}

    @router.delete("/{writer}")
    def delete_feedback(writer: Annotated[str, Path(pattern=RANDOM_WRITER_ID_PATTERN)]) -> dict[str, int]:
        """Erase all the feedback of a random writer id."""
        return {"deleted": store.delete_feedback(writer)}

    return router
