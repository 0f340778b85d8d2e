import csv
import io
import re
from datetime import date, timedelta

import lxml.html
import openpyxl
import pytest

from altrans.checker.checker import Correction
from altrans.checker.explanations import KINDS
from altrans.classroom.report.findings import Essay, Findings, ReportOptions
from altrans.classroom.report.pages import render_html
from altrans.classroom.report.recommendations import TIPS
from altrans.classroom.report.summary import ClassReport
from altrans.classroom.report.table import render_csv, render_xlsx

EDIT_MARKUP = re.compile(r"\{([\w ]*)>([\w ]*):(\w+)(\??)\}")
FIRST = """My father {work>works:agreement} in a bank. I {recieve>receive:spelling} a letter.
It is my {favorit>favourite:spelling?} thing. We wait {to>for:preposition} the bus."""
SECOND = "The zebra has a long {tial>tail:spelling} and eats grass."


def build_essay(student, markup, day=None):
    """`{original>replacement:kind}` is an edit. A trailing ? gives it low confidence."""
    edits = []
    for match in EDIT_MARKUP.finditer(markup):
        start = len(EDIT_MARKUP.sub(r"\1", markup[: match.start()]))
        original, replacement, kind, is_uncertain = match.groups()
        confidence, explanation = 0.05 if is_uncertain else 0.99, f"Write {replacement}."
        edits.append(
            Correction(
                start, start + len(original), replacement, confidence, kind=kind, explanation=explanation
            )
        )
    text = EDIT_MARKUP.sub(r"\1", markup)
    return Essay(student=student, date=day, file="class.csv", text=text, edits=edits, coherence=None)


def build_report(*essays, **options):
    essays = essays or (build_essay("Student 1", FIRST), build_essay("Student 2", SECOND))
    return ClassReport(Findings(policy="test", essays=essays, warnings=[]), ReportOptions(**options))


def build_dated_report(day_offsets):
    """One essay of 100 words with one edit for each offset."""
    markup = SECOND + " Good." + " All is well with us." * 18
    return build_report(
        *(build_essay("A", markup, date(2026, 1, 5) + timedelta(offset)) for offset in day_offsets)
    )


def render_page_texts(report):
    return [page.text_content() for page in lxml.html.fromstring(render_html(report)).find_class("page")]


def test_error_kinds_are_ranked_with_examples_from_different_students():
    first, *others = build_report().error_kinds
    assert first.kind == "spelling"
    assert first.edit_count == 3
    assert first.student_count == 2
    assert {annotation.original for annotation in first.examples} == {"recieve", "tial"}
    assert [summary.edit_count for summary in others] == [1, 1]


def test_recommendations_include_kinds_that_the_policy_misses():
    first, second = build_report().students
    assert first.recommendations[0] == ("spelling", 2)
    assert ("word_choice", 0) in first.recommendations
    assert [r for r in second.recommendations if r.edit_count] == [("spelling", 1)]
    assert TIPS.keys() == KINDS.keys()


def test_exercises_use_only_high_probability_edits():
    answers = {annotation.edit.replacement for annotation in build_report().students[0].exercises}
    assert "receive" in answers
    assert "favourite" not in answers


def test_exercise_answers_appear_only_on_the_teacher_pages():
    markup = FIRST + " I {Recieve>Receive:spelling?} gifts. We reached {to >:preposition}home."
    teacher_page, student_page = render_page_texts(build_report(build_essay("A", markup)))
    assert "receive" in teacher_page.partition("Answers to the exercises")[2]
    assert "remove to" in teacher_page.partition("Answers to the exercises")[2]
    assert "receive" not in student_page.lower()
    assert "Write favourite." in student_page
    assert "Change or remove what is underlined" in student_page


def test_rejected_edits_and_excluded_kinds_are_omitted_everywhere():
    report = build_report(rejected_edits={(0, 1)}, excluded_kinds={"agreement"})
    assert report.total.kind_counts == {"spelling": 2, "preposition": 1}
    html = render_html(report)
    assert "I recieve a letter." in html
    for omitted in ("receive", ">works<", KINDS["agreement"]):
        assert omitted not in html + render_csv(report)


def test_student_pages_with_hints_contain_no_corrections_and_no_other_student():
    report = build_report(hints=True)
    html = render_html(report, report.students[0])
    assert "<u>recieve</u>" in html
    for omitted in ("Student 2", "zebra", "receive", "favourite"):
        assert omitted not in html
    assert render_page_texts(report)[1] == lxml.html.fromstring(html).find_class("page")[0].text_content()


def test_user_text_is_escaped_in_html_and_csv():
    name = '=HYPERLINK("x")<img src=x>'
    report = build_report(
        build_essay(name, "<script>alert(1)</script> {{ 7 * 7 }} & {teh>the:spelling} <b>end")
    )
    page = lxml.html.fromstring(render_html(report, for_review=True))
    assert not page.xpath("//script | //img | //link | //*[@src or @href]")
    assert page.find_class("essay")[0].text_content().startswith("<script>alert(1)</script> {{ 7 * 7 }} & ")
    [row] = csv.DictReader(io.StringIO(render_csv(report).removeprefix("\ufeff")))
    assert row["Learner"] == f"'{name}"
    assert row["Spelling"] == "1"
    assert row["Article"] == "0"
    assert {"Spelling", "Word choice (general)"} <= {row[f"Point {number}"] for number in (1, 2, 3)}


@pytest.mark.parametrize("name", ["00052", "3E8", "1-2", "=1+1", "#N/A"])
def test_xlsx_stores_names_as_text_and_metrics_as_numbers(name):
    content = render_xlsx(build_report(build_essay(name, SECOND, date(2026, 1, 5))))
    name_cell, date_cell, _, word_count_cell, *_ = openpyxl.load_workbook(io.BytesIO(content)).active[2]
    assert name_cell.value == name
    assert name_cell.data_type == "s"
    assert date_cell.value.date() == date(2026, 1, 5)
    assert word_count_cell.value == 9


def test_insufficient_data_is_reported():
    report = build_report(build_essay("Student 1", "All is well."))
    teacher_page, student_page = render_page_texts(report)
    assert "this needs two dates" in teacher_page
    assert student_page.lower().count("too little to go on") == 3
    assert not report.students[0].recommendations


@pytest.mark.parametrize(
    ("day_offsets", "expected_names"),
    [
        ([0, 0, 35, 35], ["5 Jan 2026", "9 Feb 2026"]),
        (range(10), ["Week of 5 Jan 2026", "Week of 12 Jan 2026"]),
        ([0, 1, 2, 63, 64], ["Week of 5 Jan 2026", "Week of 9 Mar 2026"]),
        ([0, 0, 1, 1, 63, 64], ["Week of 5 Jan 2026", "Week of 9 Mar 2026"]),
        ([0, 7, 63, 70], ["Jan 2026", "Mar 2026"]),
        (range(0, 70, 7), ["Jan 2026", "Feb 2026", "Mar 2026"]),
        (range(0, 270, 30), ["Jan–Mar 2026", "Apr–Jun 2026", "Jul–Sep 2026"]),
    ],
)
def test_periods_use_the_finest_unit_that_charts_the_most_words(day_offsets, expected_names):
    periods = build_dated_report(day_offsets).periods
    assert [period.name for period in periods] == expected_names
    assert {period.compute_edit_rate("spelling") for period in periods} == {1}


def test_period_that_is_too_small_to_chart_is_named():
    assert "under 200 words: 9 Mar 2026." in render_page_texts(build_dated_report([0, 0, 1, 1, 63]))[0]
