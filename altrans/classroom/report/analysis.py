"""Model inference for the report: correction and coherence scoring."""

from altrans.checker.checker import Checker
from altrans.checker.documents.files import correct_document
from altrans.classroom.report.coherence import score_coherence
from altrans.classroom.report.findings import Essay
from altrans.classroom.report.prose import extract_sentences
from altrans.classroom.report.submission_loader import Submission


def analyze_submission(submission: Submission, checker: Checker) -> Essay:
    text = submission.document.source
    return Essay(
        student=submission.student,
        date=submission.date,
        file=submission.file,
        text=text,
        edits=correct_document(checker, submission.document).edits,
        coherence=score_coherence(extract_sentences(text)),
    )
