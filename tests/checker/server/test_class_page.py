import io
import os
import shutil
import subprocess
from base64 import b64encode

import openpyxl
import pytest
from class_files import build_csv, build_docx, build_xlsx
from PIL import Image
from playwright.sync_api import expect
from servers import skip_or_fail

CLASS_CSV = build_csv(
    [
        ["Left", "Name", "Essay"],
        ["Mr", "Zed", "However it is late. He go home and I recieve a letter."],
        ["Ms", "Ann", "They was happy."],
    ]
)
API_KEY = "0123456789abcdef"
REPORT_URL = "**/api/class/report"


class ClassPage:
    """Drives the page with a mouse at 1280x800, or by touch at phone size."""

    def __init__(self, page, touch):
        self.page, self.touch = page, touch
        self.edits = page.locator(".essay [data-edit]")
        self.rejected_edits = page.locator(".essay [aria-pressed=true]")
        self.student_names = page.locator(".student h1")

    def press(self, locator):
        self.page.wait_for_timeout(400 * self.touch)  # Otherwise consecutive taps form a double tap.
        (locator.tap if self.touch else locator.click)()

    def press_button(self, name):
        self.press(self.page.get_by_role("button", name=name, exact=True))

    def upload_files(self, files):
        payloads = [
            {"name": name, "mimeType": "text/plain", "buffer": content} for name, content in files.items()
        ]
        self.page.set_input_files("#files", payloads)

    def download_file(self, button_name):
        with self.page.expect_download() as download:
            self.press_button(button_name)
        return download.value.path().read_bytes()


@pytest.fixture(params=[False, True], ids=["mouse", "touch"])
def open_class_page(request, open_page, start_server):
    def open_class_page(**settings):
        return ClassPage(open_page(start_server(**settings), "/class", touch=request.param), request.param)

    return open_class_page


@pytest.fixture
def class_page(open_class_page):
    class_page = open_class_page()
    class_page.upload_files({"class.csv": CLASS_CSV})
    expect(class_page.edits).to_have_count(4)
    return class_page


def list_stored_edits(store):
    return [(row.verdict, row.draft, row.offered, row.suggestion) for row in store.read_feedback()]


@pytest.mark.slow
def test_options_apply_to_every_download(class_page):
    page = class_page.page
    class_page.press(class_page.edits.filter(has_text="recieve"))
    expect(class_page.rejected_edits).to_have_text(["recieve"])
    expect(page.locator("#print")).to_be_in_viewport(ratio=1)
    page.keyboard.press("Enter")
    expect(class_page.rejected_edits).to_have_count(0)
    page.keyboard.press("Enter")
    class_page.press(page.get_by_label("Punctuation", exact=True))
    expect(class_page.edits).to_have_count(3)
    assert "and I recieve a letter." in class_page.download_file("Save HTML").decode()
    assert (
        class_page.download_file("Save CSV").decode().splitlines()[2].startswith('"Zed","","class.csv",12,1,')
    )
    sheet = openpyxl.load_workbook(io.BytesIO(class_page.download_file("Save Excel"))).active
    assert [cell.value for cell in sheet["E"]] == ["Edits", 1, 1]
    page.select_option("#student", "Ann")
    assert "Zed" not in class_page.download_file("Save HTML").decode()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.slow
def test_options_survive_reading_again_and_reloading(class_page):
    page = class_page.page
    class_page.press(class_page.edits.filter(has_text="recieve"))
    class_page.press(page.get_by_label("Punctuation", exact=True))
    class_page.press(page.locator("#hints"))
    page.select_option("#student", "Zed")
    expect(class_page.student_names).to_have_text(["Zed"])

    def expect_options(student):
        expect(class_page.student_names).to_have_text([student])
        expect(class_page.rejected_edits).to_have_text(["recieve"])
        expect(class_page.edits).to_have_count(2)
        expect(page.locator("#hints")).to_be_checked()
        expect(page.get_by_label("Punctuation", exact=True)).not_to_be_checked()

    for name_column, student in ("Left + Name", "Mr Zed"), ("Name + Left", "Zed Mr"):
        class_page.press(page.get_by_text("How to read them"))
        page.get_by_label("Name column").fill(name_column)
        class_page.press_button("Read them again")
        expect_options(student)
        page.reload()
        expect_options(student)
    class_page.press(page.get_by_role("link", name="Check one text"))
    page.wait_for_selector("#text")
    page.go_back()
    expect_options("Zed Mr")

    class_page.upload_files({"Bo.txt": b"We was late.", "class.csv": CLASS_CSV})  # Shifts the essay indices.
    expect(page.locator("#student option")).to_have_count(4)
    expect_options("Zed Mr")


@pytest.mark.slow
def test_failed_changes_are_reverted_and_a_retry_applies_them(class_page):
    page, edit = class_page.page, class_page.edits.filter(has_text="recieve")
    page.route(REPORT_URL, lambda route: route.abort())
    class_page.press(page.locator("#hints"))
    expect(page.locator("#problem")).to_contain_text("cannot be reached")
    expect(page.locator("#hints")).not_to_be_checked()
    with page.expect_event("requestfailed"):
        class_page.press(edit)
    expect(page.locator("#problem")).to_be_in_viewport()
    page.unroute(REPORT_URL)
    assert "receive" in class_page.download_file("Save HTML").decode()
    class_page.press(edit)
    expect(class_page.rejected_edits).to_have_count(1)

    page.route(REPORT_URL, lambda route: route.abort(), times=1)
    class_page.press(edit)
    class_page.press_button("Try again")
    expect(class_page.rejected_edits).to_have_count(0)


@pytest.mark.slow
def test_double_click_rejects_one_edit(open_page, client):
    class_page = ClassPage(open_page(client, "/class"), touch=False)
    class_page.upload_files({"class.csv": CLASS_CSV})
    class_page.edits.filter(has_text="recieve").dblclick(delay=400)
    assert "receive" not in class_page.download_file("Save HTML").decode()
    expect(class_page.rejected_edits).to_have_text(["recieve"])


@pytest.mark.slow
def test_only_rejected_edits_are_shared_and_restoring_one_withdraws_it(class_page, store):
    page, edit = class_page.page, class_page.edits.filter(has_text="recieve")
    class_page.press(edit)
    class_page.press(class_page.edits.filter(has_text="was"))
    expect(class_page.rejected_edits).to_have_count(2)
    class_page.download_file("Save CSV")
    assert list_stored_edits(store) == []

    class_page.press(page.locator("#share"))
    class_page.download_file("Save CSV")
    expect(page.locator("#shared")).to_contain_text("Shared")
    draft = "He go home and I recieve a letter."
    expected_rows = [
        ("reject", draft, "He go home and I receive a letter.", draft),
        ("reject", "They was happy.", "They were happy.", "They was happy."),
    ]
    assert sorted(list_stored_edits(store)) == expected_rows

    class_page.press(edit)
    expect(page.locator("#shared")).to_contain_text("no longer shared")
    assert list_stored_edits(store) == expected_rows[1:]
    class_page.press(page.locator("#forget"))
    expect(page.locator("#shared")).to_have_text("Sentences deleted: 1.")
    assert list_stored_edits(store) == []


@pytest.mark.slow
def test_embedded_images_and_unsupported_files_do_not_count_towards_the_upload_limit(open_class_page):
    Image.frombytes("RGB", (700, 700), os.urandom(700 * 700 * 3)).save(image := io.BytesIO(), "PNG")
    documents = {
        f"{name}.docx": build_docx(f"They was with {name}.", "He go on", image.getvalue()) for name in "ABCD"
    }
    workbook = build_xlsx({"Essays": [["Name", "Essay"], ["E", "We was here."]]})
    class_page = open_class_page(key=API_KEY, max_megabytes=1)
    page = class_page.page
    class_page.upload_files(
        documents | {"E.xlsx": workbook, "scan.png": image.getvalue(), "F.docx": b"no zip"}
    )
    page.fill("#key", API_KEY)
    class_page.press_button("Use key")
    expect(class_page.student_names).to_have_text([*"ABCDE"])
    expect(class_page.edits).to_have_count(5)
    expect(page.locator(".notice li")).to_contain_text(["scan.png: cannot read", "F.docx"])

    class_page.upload_files({"long.txt": b"word " * 300_000, "short.txt": b"Hello."})
    expect(page.locator("#problem")).to_contain_text("limit of 1 MB; choose fewer (the largest is long.txt)")
    expect(class_page.student_names).to_have_count(5)


@pytest.mark.slow
def test_messages_name_the_controls_of_the_page(open_class_page):
    class_page, text = open_class_page(), "They was very happy at the end of the day."
    page = class_page.page
    class_page.upload_files({"class.csv": build_csv([["Date", "Pets", "Food"], ["01/02/2026", text, text]])})
    expect(page.locator("#problem")).to_contain_text("set “Essay column” under “How to read them”")
    page.get_by_label("Essay column").fill("Food")
    class_page.press_button("Read them again")
    expect(page.locator(".notice li")).to_contain_text(["“Name column”", "“Date order”"])
    expect(page.locator(".notice").first).not_to_contain_text("--")


@pytest.mark.slow
def test_every_printed_sheet_names_its_student(open_page, client):
    if not shutil.which("pdftotext"):
        skip_or_fail("pdftotext is not on PATH")
    class_page = ClassPage(open_page(client, "/class"), touch=False)
    class_page.upload_files(
        {f"{name}.txt": f"{name[0]} came late.\n".encode() * 120 for name in ("Ann", "Bo")}
    )
    expect(class_page.student_names).to_have_count(2)
    expect(class_page.page.locator("#print")).to_be_in_viewport(ratio=1)
    text = subprocess.check_output(["pdftotext", "-", "-"], input=class_page.page.pdf()).decode()
    names = [sheet.split()[0] for sheet in text.split("\f") if sheet.count("came late") > 5]
    assert len(names) >= 4
    assert names == ["Ann"] * (len(names) // 2) + ["Bo"] * (len(names) // 2)


def test_long_essay_is_skipped_and_large_class_is_refused(start_server):
    body = {
        "files": [{"name": "class.csv", "content": b64encode(CLASS_CSV).decode()}],
        "reading": {"name_column": "2"},
    }
    findings = start_server(max_characters=20).post("/api/class/essays", json=body).json()
    assert [essay["learner"] for essay in findings["essays"]] == ["Ann"]
    assert findings["problems"] == ["class.csv: the essay by Zed is over the limit of 20 characters"]
    limited_client = start_server(max_class_characters=10)
    assert limited_client.post("/api/class/essays", json=body).status_code == 413
    assert limited_client.post("/api/class/report", json={"findings": findings}).status_code == 413
