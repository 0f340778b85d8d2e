"""The JSON API for correcting texts and documents."""

import asyncio
from base64 import b64encode
from typing import Annotated

from fastapi import APIRouter
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from altrans.checker.checker import Checker, Correction
from altrans.checker.documents.files import correct_document, read_document
from altrans.checker.server.batching import RequestBatcher
from altrans.text.sentences import split_sentences


class _CorrectionRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    picture: Base64Bytes | None = None
    """The content of an image file, in base64. Never a path or a URL."""

    words: list[Annotated[str, Field(max_length=100)]] = Field(default=[], max_length=10_000)
    """Words that are never edited."""


class TextRequest(_CorrectionRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"text": "We was very happy."}]})

    text: str


class DocumentRequest(_CorrectionRequest):
    name: str = Field(max_length=255)
    """The file name. Its suffix selects the format: .docx, .md, or else plain text."""

    content: Base64Bytes


class _CorrectionResponse(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    policy: str
    """The version of the policy that produced the edits."""

    edits: list[Correction]
    """Offsets count Unicode code points."""


class TextResponse(_CorrectionResponse):
    text: str
    sentences: list[tuple[int, int]]
    """The start and end offsets of each sentence of the request's text."""


class DocumentResponse(_CorrectionResponse):
    source: str
    """The document's original text, which the edits index."""

    content: str
    """The corrected file, in base64. In a .docx, the edits are tracked changes."""

    warning: str | None
    """Describes any text that was not checked."""


def create_correction_router(batcher: RequestBatcher) -> APIRouter:
    router = APIRouter(tags=["Correction"])

    @router.post("/api/correct")
    async def correct_text(request: TextRequest) -> TextResponse:
        """Correct a text, optionally with the image that it describes. Neither is stored."""
        version, result = await batcher.correct_text(request.text, request.picture, request.words)
        sentences = await asyncio.to_thread(split_sentences, request.text)
        return TextResponse(policy=version, text=result.text, edits=result.edits, sentences=sentences)

    @router.post("/api/document")
    async def correct_file(request: DocumentRequest) -> DocumentResponse:
        """Correct a text, Markdown or Word file, preserving its markup."""
        # Parsing goes through the queue, so that only one archive is unpacked at a time.
        _, document = await batcher.run_unbatched(lambda _: read_document(request.content, request.name))
        batcher.check_text_length(document.source)
        prose = "\n\n".join(segment.text for segment in document.segments)
        await batcher.prefetch_predictions(prose, request.picture)

        def revise_document(checker: Checker) -> tuple[list[Correction], str]:
            edits = correct_document(checker, document, request.picture, words=request.words).edits
            return edits, b64encode(document.revised(edits)).decode()

        version, (edits, content) = await batcher.run_unbatched(revise_document)
        return DocumentResponse(
            policy=version, edits=edits, source=document.source, content=content, warning=document.warning
        )

    return router
