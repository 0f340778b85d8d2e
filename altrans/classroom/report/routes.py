"""The HTTP API of the class page. The server stores nothing except feedback that the teacher shares."""

import base64
from collections.abc import Iterable
from functools import partial
from typing import Annotated

from fastapi import APIRouter, HTTPException
from pydantic import Base64Bytes, Field

from altrans.checker.server.batching import RequestBatcher
from altrans.checker.server.config import ServerConfig
from altrans.checker.server.feedback import (
    MAX_SENTENCE_LENGTH,
    RANDOM_WRITER_ID_PATTERN,
    Feedback,
    FeedbackSink,
)
from altrans.classroom.report.analysis import analyze_submission
from altrans.classroom.report.annotations import annotate_edits
from altrans.classroom.report.findings import Findings, OptionLabels, ParseOptions, ReportOptions
from altrans.classroom.report.pages import render_html
from altrans.classroom.report.submission_loader import SubmissionLoader
from altrans.classroom.report.summary import ClassReport
from altrans.classroom.report.table import render_csv, render_xlsx
from altrans.settings import Settings

_OPTION_LABELS = OptionLabels(
    *(
        f"“{label}” under “How to read them”"
        for label in ("Essay column", "Name column", "Date column", "Date order")
    )
)


class UploadedFile(Settings):
    name: str = Field(min_length=1, max_length=500)
    """Relative path within the class's directory. It is a label, and is never opened."""

    content: Base64Bytes


class UploadRequest(Settings):
    files: list[UploadedFile]
    options: Annotated[ParseOptions, Field(alias="reading")] = ParseOptions()


class ReviewRequest(Settings):
    findings: Findings
    options: Annotated[ReportOptions, Field(alias="choices")] = ReportOptions()


class ReportRequest(ReviewRequest):
    student: Annotated[str | None, Field(alias="learner")] = None
    """Render only this student's pages."""

    for_review: bool = False
    """Render each edit as a toggle button, including rejected edits."""


class ReviewFeedbackRequest(ReviewRequest):
    writer: str = Field(pattern=RANDOM_WRITER_ID_PATTERN)
    """The id under which the feedback is stored and can be deleted."""


def create_class_router(batcher: RequestBatcher, store: FeedbackSink, config: ServerConfig) -> APIRouter:
    router = APIRouter(prefix="/api/class", tags=["Class report"])

    def check_total_length(texts: Iterable[str]) -> None:
        if sum(map(len, texts)) > config.max_class_characters:
            raise HTTPException(413, f"a class may have at most {config.max_class_characters:,} characters")

    def build_feedback(request: ReviewFeedbackRequest) -> list[Feedback]:
        """One row per rejected edit. The teacher did not decide on the sentence's other edits."""
        check_total_length(essay.text for essay in request.findings.essays)
        essays = enumerate(request.findings.essays)
        pairs = [
            (
                a.left_context + a.original + a.right_context,
                a.left_context + a.edit.replacement + a.right_context,
            )
            for index, essay in essays
            for a in annotate_edits(index, essay)
            if a.id in request.options.rejected_edits
        ]
        create_row = partial(
            Feedback, writer=request.writer, verdict="reject", policy=request.findings.policy
        )
        return [
            create_row(draft=draft, suggestion=draft, offered=offered)
            for draft, offered in pairs
            if all(0 < len(text) <= MAX_SENTENCE_LENGTH for text in (draft, offered))
        ]

    @router.post("/essays")
    async def analyze_essays(request: UploadRequest) -> Findings:
        """Correct a class's essays. Each is queued separately, so other requests are served in between."""
        loader = SubmissionLoader(request.options, _OPTION_LABELS, config.max_characters)
        files = [(file.name, file.content) for file in request.files]
        version, submissions = await batcher.run_unbatched(lambda _: loader.load_submissions(files))
        check_total_length(submission.document.source for submission in submissions)
        essays = [(await batcher.run_unbatched(partial(analyze_submission, s)))[1] for s in submissions]
        return Findings(policy=version, essays=essays, warnings=loader.warnings, notes=loader.notes)

    @router.post("/report")
    def render_report(request: ReportRequest) -> dict[str, str]:
        """Render the report as `html`, `csv` and, unless `for_review` is set, base64 `xlsx`."""
        check_total_length(essay.text for essay in request.findings.essays)
        report = ClassReport(request.findings, request.options)
        student = next((student for student in report.students if student.name == request.student), None)
        if request.student is not None and student is None:
            raise HTTPException(422, "no essay is by that learner")
        response = {
            "html": render_html(report, student, for_review=request.for_review),
            "csv": render_csv(report),
        }
        return (
            response
            if request.for_review
            else response | {"xlsx": base64.b64encode(render_xlsx(report)).decode()}
        )

    @router.post("/feedback", status_code=201)
    def add_rejections(request: ReviewFeedbackRequest) -> dict[str, int]:
        """Store each rejected edit with its sentence, but without the student's name."""
        return {"stored": store.add_feedback(build_feedback(request))}

    @router.post("/feedback/withdraw")
    def withdraw_rejections(request: ReviewFeedbackRequest) -> dict[str, int]:
        """Erase the rows that the same body stores at `/feedback`."""
        return {"deleted": store.withdraw_feedback(build_feedback(request))}

    return router
