"""Rendering of the report as self-contained HTML without scripts. User text is escaped."""

from functools import cache

import jinja2

from altrans.checker.explanations import KINDS
from altrans.classroom.report import coherence, style, summary
from altrans.classroom.report.recommendations import TIPS
from altrans.classroom.report.summary import ClassReport, StudentReport
from altrans.console import format_count


def render_html(
    report: ClassReport, student: StudentReport | None = None, *, for_review: bool = False
) -> str:
    """Render all pages, or only those of `student`. With `for_review`, each edit is a toggle button."""
    template = _create_environment().get_template("report.html")
    return template.render(report=report, selected_student=student, for_review=for_review)


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("altrans.classroom.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "format_count": format_count,
        "KINDS": KINDS,
        "TIPS": TIPS,
        "MIN_STUDENT_EDITS": summary.MIN_STUDENT_EDITS,
        "MIN_CLASS_EDITS": summary.MIN_CLASS_EDITS,
        "MIN_PERIOD_WORDS": summary.MIN_PERIOD_WORDS,
        "MIN_COHERENCE_SENTENCES": coherence.MIN_SENTENCES,
        "MIN_STYLE_WORDS": style.MIN_WORDS,
    }
    return environment
