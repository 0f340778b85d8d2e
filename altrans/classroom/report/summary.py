"""Aggregation of `Findings` under `ReportOptions`, per essay, student, error kind and period."""

import datetime
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from altrans.classroom.report.annotations import EditAnnotation, annotate_edits
from altrans.classroom.report.findings import Essay, Findings, ReportOptions
from altrans.classroom.report.prose import count_words, extract_sentences
from altrans.classroom.report.recommendations import recommend_error_kinds, select_exercises
from altrans.classroom.report.style import StyleScore, score_style, split_passages

# Below these sample sizes, the report shows an insufficient-data notice.
MIN_STUDENT_EDITS = 5
MIN_CLASS_EDITS = 30
MIN_PERIOD_WORDS = 200

_EXAMPLE_COUNT = 3
_MAX_PERIODS = 8


class EssayReport:
    def __init__(self, index: int, essay: Essay, options: ReportOptions) -> None:
        self.essay, self.word_count = essay, count_words(essay.text)
        annotations = list(annotate_edits(index, essay))
        self._visible = [a for a in annotations if a.edit.kind not in options.excluded_kinds]
        self._accepted_edits = [a.edit for a in annotations if a.id not in options.rejected_edits]
        self.annotations = [a for a in self._visible if a.id not in options.rejected_edits]
        self.note_numbers = {annotation.id: number for number, annotation in enumerate(self.annotations, 1)}

    @cached_property
    def style_scores(self) -> list[StyleScore]:
        """Edits of excluded kinds are still errors, so only rejected edits change these scores."""
        passages = split_passages(extract_sentences(self.essay.text))
        return [score_style(passage, self._accepted_edits) for passage in passages]

    def iter_segments(self) -> Iterator[str | EditAnnotation]:
        """The full text as alternating unchanged strings and annotations, including rejected ones."""
        position = 0
        for annotation in self._visible:
            yield self.essay.text[position : annotation.edit.start]
            yield annotation
            position = annotation.edit.end
        yield self.essay.text[position:]


class EssayGroup:
    def __init__(self, name: str, essay_reports: Sequence[EssayReport]) -> None:
        self.name, self.essay_reports = name, essay_reports
        self.word_count = sum(report.word_count for report in essay_reports)
        self.annotations = [annotation for report in essay_reports for annotation in report.annotations]
        self.kind_counts = Counter(annotation.edit.kind for annotation in self.annotations)

    def compute_edit_rate(self, kind: str | None = None) -> float:
        """Edits per 100 words."""
        return 100 * (self.kind_counts[kind] if kind else len(self.annotations)) / max(self.word_count, 1)

    @property
    def coherence_score(self) -> float | None:
        scores = [report.essay.coherence.score for report in self.essay_reports if report.essay.coherence]
        return fmean(scores) if scores else None

    @property
    def style_score(self) -> float | None:
        scores = [style.score for report in self.essay_reports for style in report.style_scores]
        return fmean(scores) if scores else None


class StudentReport(EssayGroup):
    def __init__(self, name: str, essay_reports: Sequence[EssayReport], options: ReportOptions) -> None:
        super().__init__(name, sorted(essay_reports, key=lambda r: r.essay.date or datetime.date.max))
        self.recommendations = recommend_error_kinds(self.annotations, options.excluded_kinds)
        self.exercises = select_exercises(self.annotations, self.recommendations)

    def find_exercise_number(self, annotation: EditAnnotation) -> int | None:
        """The 1-based number of the exercise whose answer `annotation` would reveal, if any."""
        for number, exercise in enumerate(self.exercises, 1):
            is_repeat = annotation.original.strip() and annotation.correction_key == exercise.correction_key
            if is_repeat or annotation.id == exercise.id:
                return number
        return None


class ErrorKindSummary(NamedTuple):
    kind: str
    edit_count: int
    student_count: int
    examples: list[EditAnnotation]


@dataclass(frozen=True)
class ClassReport:
    findings: Findings
    options: ReportOptions

    @cached_property
    def total(self) -> EssayGroup:
        return EssayGroup("", [EssayReport(i, e, self.options) for i, e in enumerate(self.findings.essays)])

    @cached_property
    def students(self) -> list[StudentReport]:
        reports = defaultdict(list)
        for report in self.total.essay_reports:
            reports[report.essay.student].append(report)
        return [StudentReport(name, reports[name], self.options) for name in sort_names(reports)]

    @cached_property
    def error_kinds(self) -> list[ErrorKindSummary]:
        """By descending frequency. Examples are the most probable edits, at most one per student."""
        summaries = []
        ranked = sorted(self.total.annotations, key=lambda annotation: annotation.probability)
        for kind, count in self.total.kind_counts.most_common():
            best_by_student = {a.essay.student: a for a in ranked if a.edit.kind == kind}
            examples = sorted(best_by_student.values(), key=lambda a: -a.probability)[:_EXAMPLE_COUNT]
            summaries.append(ErrorKindSummary(kind, count, len(best_by_student), examples))
        return summaries

    @cached_property
    def all_periods(self) -> list[EssayGroup]:
        """The dated essays in chronological groups, by the finest calendar unit that charts the most words.

        Quarters and years are used only if there are more than `_MAX_PERIODS` of every finer unit.
        """
        dated = [(report.essay.date, report) for report in self.total.essay_reports if report.essay.date]
        candidates: list[list[EssayGroup]] = []
        for format_period in (_format_day, _format_week, _format_month, _format_quarter, _format_year):
            if candidates and format_period in (_format_quarter, _format_year):
                break
            reports = defaultdict(list)
            for date, report in sorted(dated, key=lambda pair: pair[0]):
                reports[format_period(date)].append(report)
            if len(reports) <= _MAX_PERIODS or format_period is _format_year:
                candidates.append([EssayGroup(name, members) for name, members in reports.items()])
        return max(candidates, key=_count_charted_words)

    @property
    def periods(self) -> list[EssayGroup]:
        return [period for period in self.all_periods if period.word_count >= MIN_PERIOD_WORDS]


def sort_names(names: Iterable[str]) -> list[str]:
    """Natural sort order: "Student 2" precedes "Student 10"."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold()))


def _count_charted_words(periods: Sequence[EssayGroup]) -> int:
    word_counts = [period.word_count for period in periods if period.word_count >= MIN_PERIOD_WORDS]
    return sum(word_counts) if len(word_counts) > 1 else 0


def _format_day(date: datetime.date) -> str:
    return f"{date.day} {date:%b %Y}"


def _format_week(date: datetime.date) -> str:
    return f"Week of {_format_day(date - datetime.timedelta(date.weekday()))}"


def _format_month(date: datetime.date) -> str:
    return f"{date:%b %Y}"


def _format_quarter(date: datetime.date) -> str:
    start = date.replace(month=(date.month - 1) // 3 * 3 + 1, day=1)
    return f"{start:%b}–{_format_month(start.replace(month=start.month + 2))}"


def _format_year(date: datetime.date) -> str:
    return str(date.year)
