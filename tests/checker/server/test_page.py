import io

import docx
import pytest
from PIL import Image
from playwright.sync_api import expect
from servers import wait_until

pytestmark = pytest.mark.slow

ESSAY = "He go home every day. She have a cat. We was very happy. They is my friends."
ACCEPT_GO = ("accept", "He go home every day.", "He goes home every day.", "He goes home every day.")
REJECT_HAVE = ("reject", "She have a cat.", "She has a cat.", "She have a cat.")
ACCEPT_WAS = ("accept", "We was very happy.", "We were very happy.", "We were very happy.")
PARAGRAPHS = "The sun is hot and the sky is blue.\n\n" * 20


@pytest.fixture(params=["mouse", "touch"])
def page(request, open_page, client):
    """A page with sharing enabled, once for each input device."""
    page = open_page(client, touch=request.param == "touch")
    page.get_by_label("Share my decisions").check()
    return page


@pytest.fixture
def desktop_page(open_page, client):
    page = open_page(client)
    page.get_by_label("Share my decisions").check()
    return page


def is_touch(page):
    return page.evaluate("navigator.maxTouchPoints > 0")


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def press_button(page, name, card_text=None):
    scope = page.locator(".card", has_text=card_text) if card_text else page
    button = scope.get_by_role("button", name=name, exact=True)
    if is_touch(page):
        page.wait_for_timeout(400)  # An immediate second tap at the same point is a double tap.
        button.tap()
    else:
        button.click()


def expect_suggestions(page, *originals):
    """Waits for the check to complete."""
    count = len(originals)
    expect(page.locator("#status")).to_have_text(f"{count or 'No'} suggestion{'s' * (count != 1)}")
    expect(page.locator(".card del")).to_have_text(list(originals))
    expect(page.locator("mark")).to_have_text(list(originals))


def enter_text(page, text, *originals):
    page.get_by_label("Your text").fill(text)
    expect_suggestions(page, *originals)


def expect_text(page, text):
    expect(page.locator("#text")).to_have_value(text)


def expect_rows(page, store, *expected_rows):
    """Waits until the server has acknowledged every decision."""
    wait_until(
        lambda: page.evaluate("sessionStorage.getItem('altrans-outbox')") in (None, "[]"), timeout_s=20
    )
    assert [(row.verdict, row.draft, row.offered, row.suggestion) for row in store.read_feedback()] == list(
        expected_rows
    )


def drop_file(page, name, content):
    script = """([name, bytes]) => {
        const data = new DataTransfer();
        data.items.add(new File([new Uint8Array(bytes)], name));
        return data;
    }"""
    page.dispatch_event(
        "#text", "drop", {"dataTransfer": page.evaluate_handle(script, [name, list(content)])}
    )


def create_png(width, height):
    Image.new("RGB", (width, height), "red").save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def test_each_decision_after_a_recheck_applies_to_its_own_card(page, store):
    enter_text(page, ESSAY, "go", "have", "was", "is")
    press_button(page, "Accept", "goes")
    expect_suggestions(page, "have", "was", "is")
    press_button(page, "Reject", "have")
    expect_suggestions(page, "was", "is")
    press_button(page, "Accept", "were")
    expect_suggestions(page, "is")
    expect_text(page, ESSAY.replace("go", "goes").replace("was", "were"))
    expect_rows(page, store, ACCEPT_GO, REJECT_HAVE, ACCEPT_WAS)


def test_shared_row_contains_no_undecided_edit(page, store):
    enter_text(page, "She have cat and he go home.", "have", "", "go")
    press_button(page, "Reject", "Use “ a”")
    press_button(page, "had", "Use “has”")
    expect_suggestions(page, "go")
    draft = "She have cat and he go home."
    expect_rows(
        page,
        store,
        ("reject", draft, "She have a cat and he go home.", draft),
        ("rewrite", draft, "She has cat and he go home.", "She had cat and he go home."),
    )


def test_undo_reverts_and_withdraws_each_decision_even_after_a_reload(page, store):
    enter_text(page, ESSAY, "go", "have", "was", "is")
    press_button(page, "Accept", "goes")
    press_button(page, "Reject", "have")
    expect_rows(page, store, ACCEPT_GO, REJECT_HAVE)
    page.reload()
    expect_suggestions(page, "was", "is")
    expect(page.get_by_label("Share my decisions")).to_be_checked()
    press_button(page, "Undo")
    expect_suggestions(page, "have", "was", "is")
    expect_rows(page, store, ACCEPT_GO)
    page.get_by_label("Share my decisions").uncheck()
    press_button(page, "Undo")
    expect_suggestions(page, "go", "have", "was", "is")
    expect_text(page, ESSAY)
    expect_rows(page, store)


def test_undo_keeps_a_row_that_an_identical_decision_shares(desktop_page, store):
    page = desktop_page
    enter_text(page, "We was very happy. We was very happy.", "was", "was")
    page.keyboard.press("F8")
    page.keyboard.type("aa")
    expect_rows(page, store, ACCEPT_WAS)
    page.keyboard.press("ControlOrMeta+z")
    expect_rows(page, store, ACCEPT_WAS)
    page.keyboard.press("ControlOrMeta+z")
    expect_rows(page, store)


def test_keyboard_undo_and_redo_cover_typing_and_decisions(desktop_page, store):
    page = desktop_page
    enter_text(page, "We was very happy.", "was")
    press_button(page, "Accept")
    page.keyboard.insert_text(" Yes.")
    for key, text, rows in [
        ("z", "We were very happy.", [ACCEPT_WAS]),
        ("z", "We was very happy.", []),
        ("Shift+z", "We were very happy.", [ACCEPT_WAS]),
        ("Shift+z", "We were very happy. Yes.", [ACCEPT_WAS]),
    ]:
        page.keyboard.press(f"ControlOrMeta+{key}")
        expect_text(page, text)
        expect_rows(page, store, *rows)


def test_text_survives_reload_and_back(page):
    text = f"{PARAGRAPHS}He go home."
    enter_text(page, text, "go")
    page.reload()
    expect_text(page, text)
    page.get_by_role("link", name="For teachers").click()
    page.wait_for_url("**/class")
    page.go_back()
    expect_suggestions(page, "go")
    expect_text(page, text)
    expect(page.locator("#word-count")).to_have_text("183 words")
    assert page.locator("#text").evaluate("area => area.scrollHeight - area.clientHeight") <= 1


def test_nothing_is_shared_by_default_and_offsets_follow_emoji(open_page, client, store):
    page, text = open_page(client), "😀👩‍👩‍👧\n\nHe go home. She has cat. They was happy."
    enter_text(page, text, "go", "", "was")
    page.mouse.click(*get_center(page.locator("mark").last))
    page.locator(".card.selected").get_by_role("button", name="Accept").click()
    press_button(page, "Reject", "goes")
    press_button(page, "Accept")
    expect_suggestions(page)
    expect_text(page, text.replace("was", "were").replace("cat", "a cat"))
    assert not store.path.exists()


@pytest.mark.parametrize("target", ["Accept", "Reject", "card"])
def test_typing_after_a_mouse_click_goes_into_the_text(desktop_page, target):
    page = desktop_page
    enter_text(page, ESSAY, "go", "have", "was", "is")
    if target == "card":
        page.locator(".card .explanation").first.click()
    else:
        press_button(page, target, "goes")
    page.keyboard.type(" war")
    expected = {"Accept": ESSAY.replace("go", "goes") + " war", "Reject": ESSAY + " war"}
    expect_text(page, expected.get(target, ESSAY.replace("go", "go war")))


def test_double_click_decides_one_card(page, store):
    enter_text(page, "We was very happy. They is my friends. They was sad.", "was", "is", "was")
    button = page.get_by_role("button", name="Accept").first
    button.scroll_into_view_if_needed()
    if is_touch(page):
        center = get_center(button)
        # The explicit timestamps keep the interval at 100 ms on a loaded machine.
        session, now = page.context.new_cdp_session(page), page.evaluate("Date.now() / 1000")
        for offset_s, event_type in [(0, "Start"), (0.02, "End"), (0.1, "Start"), (0.12, "End")]:
            points = [dict(zip("xy", center, strict=True))] if event_type == "Start" else []
            event = {"type": f"touch{event_type}", "touchPoints": points, "timestamp": now + offset_s}
            session.send("Input.dispatchTouchEvent", event)
    else:
        page.mouse.dblclick(*get_center(button))
    expect_suggestions(page, "is", "was")
    expect_rows(page, store, ACCEPT_WAS)


def test_held_key_decides_one_card_and_types_nothing(desktop_page):
    page = desktop_page
    enter_text(page, "We was happy. They is here.", "was", "is")
    page.keyboard.press("F8")
    for remaining in (["is"], []):
        for _ in range(3):
            page.keyboard.down("a")
        page.keyboard.up("a")
        expect_suggestions(page, *remaining)
    expect_text(page, "We were happy. They are here.")


def test_click_survives_a_check_that_completes_while_the_button_is_down(desktop_page, spy_checker):
    page = desktop_page
    enter_text(page, "We was happy. ", "was")
    spy_checker.block()
    page.keyboard.insert_text("They is here.")
    page.mouse.move(*get_center(page.get_by_role("button", name="Accept")))
    page.mouse.down()
    spy_checker.unblocked.set()
    expect_suggestions(page, "was", "is")
    page.mouse.up()
    expect_text(page, "We were happy. They is here.")


def test_keyboard_decisions_are_shared_and_can_be_deleted(desktop_page, store):
    page = desktop_page
    enter_text(page, ESSAY, "go", "have", "was", "is")
    page.keyboard.press("ControlOrMeta+Home")
    page.keyboard.press("F8")
    page.keyboard.type("arw")
    expect(page.get_by_label("Your sentence")).to_have_value("We were very happy.")
    page.get_by_label("Your sentence").fill("We are very happy.")
    page.keyboard.press("Enter")
    expect_text(page, ESSAY.replace("go", "goes").replace("was", "are"))
    rewrite = ("rewrite", "We was very happy.", "We were very happy.", "We are very happy.")
    expect_rows(page, store, ACCEPT_GO, REJECT_HAVE, rewrite)
    press_button(page, "Delete what I shared")
    expect(page.locator("#shared")).to_have_text("Sentences deleted: 3.")
    expect_rows(page, store)


def test_sentence_without_suggestions_can_be_rewritten_before_it_is_checked(page, store, spy_checker):
    enter_text(page, "He go home.\n\n", "go")
    spy_checker.block()
    page.keyboard.insert_text("The sun is hot. ")
    press_button(page, "Fix a sentence myself")
    page.get_by_label("Your sentence").fill("The sun was hot.")
    press_button(page, "Use my sentence")
    expect_text(page, "He go home.\n\nThe sun was hot. ")
    expect_rows(page, store, ("rewrite", "The sun is hot.", "The sun is hot.", "The sun was hot."))
    press_button(page, "Undo")
    expect_text(page, "He go home.\n\nThe sun is hot. ")
    expect_rows(page, store)


def test_status_shows_a_pending_check_of_new_text_or_a_first_image(open_page, client, spy_checker):
    spy_checker.manifest.vision = object()
    page = open_page(client)
    enter_text(page, "The sun is hot.")
    for change_input in (
        lambda: page.keyboard.insert_text(" Yes."),
        lambda: drop_file(page, "a.png", create_png(2048, 64)),
    ):
        spy_checker.block()
        change_input()
        wait_until(spy_checker.called.is_set, timeout_s=20)
        assert page.locator("#status").text_content() == "Checking…"
        spy_checker.unblocked.set()
        expect_suggestions(page)
    assert set(spy_checker.image_sizes) == {(1024, 32)}
    page.reload()
    expect(page.get_by_alt_text("Your picture")).to_be_visible()


def test_incorrect_key_is_reported_and_a_non_latin_key_works(open_page, start_server):
    key = "ключ-для-классов-х"
    page = open_page(start_server(key=key))
    page.get_by_label("Your text").fill("He go home.")
    for incorrect_key in ("密码", "0123456789abcdef"):
        page.get_by_label("This server needs a key").fill(incorrect_key)
        page.keyboard.press("Enter")
        expect(page.locator("#problem")).to_have_text("Sorry, that key is not right.")
        page.reload()
    page.get_by_label("This server needs a key").fill(f" {key} ")
    page.keyboard.press("Enter")
    expect_suggestions(page, "go")
    expect(page.locator("#key-form")).to_be_hidden()


def test_check_and_decisions_are_retried_after_a_network_failure(page, store):
    enter_text(page, ESSAY, "go", "have", "was", "is")
    press_button(page, "Accept", "were")
    expect_rows(page, store, ACCEPT_WAS)
    page.route("**/api/**", lambda route: route.abort())
    press_button(page, "Undo")
    press_button(page, "Accept", "goes")
    expect(page.locator("#problem")).to_have_text("Sorry, the server cannot be reached.")
    expect(page.locator("#problem")).to_be_in_viewport()
    expect(page.locator("#shared")).to_contain_text("Not sent yet")
    page.unroute("**/api/**")
    expect_suggestions(page, "have", "was", "is")
    expect(page.locator("#problem")).to_be_hidden()
    expect_rows(page, store, ACCEPT_GO)


def test_dropped_documents_are_appended_as_text(desktop_page, spy_checker):
    page, document = desktop_page, docx.Document()
    document.add_paragraph("We was happy.")
    document.save(content := io.BytesIO())
    drop_file(page, "essay.TXT", "\ufeffHe go home.\r\n\r\nCafé.\r\n".encode())
    expect_suggestions(page, "go")
    page.set_input_files(
        "#document-file", {"name": "essay.docx", "mimeType": "", "buffer": content.getvalue()}
    )
    expect_suggestions(page, "go", "was")
    expect_text(page, "He go home.\n\nCafé.\n\nWe was happy.")
    press_button(page, "Undo")
    expect_text(page, "He go home.\n\nCafé.")
    assert not spy_checker.image_sizes


def test_unusable_file_is_reported_and_checking_continues(desktop_page, spy_checker):
    page = desktop_page
    enter_text(page, "He go home.", "go")
    for name, content, supports_images, message in [
        ("scan.pdf", b"%PDF", True, "scan.pdf cannot be opened here"),
        ("broken.docx", b"PK", True, "broken.docx"),
        ("empty.txt", b"", True, "empty.txt has no text"),
        ("broken.png", b"PNG", True, "broken.png"),
        ("photo.png", create_png(8, 8), False, "does not look at pictures"),
    ]:
        spy_checker.manifest.vision = supports_images or None
        drop_file(page, name, content)
        expect(page.locator("#problem")).to_contain_text(message)
        expect(page.get_by_alt_text("Your picture")).to_be_hidden()
        expect_suggestions(page, "go")


def test_text_over_the_limit_is_reported_and_kept(open_page, start_server):
    page = open_page(start_server(max_characters=20))
    page.get_by_label("Your text").fill(ESSAY)
    expect(page.locator("#problem")).to_contain_text("up to 20 characters")
    expect_text(page, ESSAY)


def test_phone_decisions_keep_the_essay_in_view(open_page, client):
    page, text = (
        open_page(client, touch=True),
        f"{PARAGRAPHS}He go home. We was happy.\n\n{PARAGRAPHS}They is here.",
    )
    enter_text(page, text, "go", "was", "is")
    assert (
        page.get_by_label("Share my decisions").bounding_box()["y"]
        < page.locator(".card").first.bounding_box()["y"]
    )
    underline = page.locator("mark").first
    underline.evaluate("mark => mark.scrollIntoView({ block: 'center' })")
    page.touchscreen.tap(*get_center(underline))
    card = page.locator(".card.selected")
    expect(card).to_be_in_viewport(ratio=1)
    assert get_center(underline)[1] < card.bounding_box()["y"]
    scroll_position = page.evaluate("scrollY")
    page.touchscreen.tap(*get_center(card.get_by_role("button", name="Accept")))
    expect_suggestions(page, "was", "is")
    assert page.evaluate("scrollY") == scroll_position
    page.touchscreen.tap(*get_center(page.get_by_role("button", name="Undo")))
    expect_suggestions(page, "go", "was", "is")
    assert page.evaluate("scrollY") == scroll_position
    page.touchscreen.tap(*get_center(page.locator("mark").nth(1)))
    expect(card.locator("del")).to_have_text("was")
    press_button(page, "Next")
    expect(card.locator("del")).to_have_text("is")
    expect(page.locator("mark.selected")).to_be_in_viewport()
    assert get_center(page.locator("mark.selected"))[1] < card.bounding_box()["y"]


def test_markup_stays_text_and_fits_a_phone(open_page, client):
    page, text = (
        open_page(client, touch=True),
        f"<img src=x onerror=alert(1)><b>{'x' * 90}</b>\n\nHe go home.",
    )
    page.set_viewport_size({"width": 320, "height": 640})
    enter_text(page, text, "go")
    assert page.locator("#underlines").text_content() == text + "\n"
    assert page.locator("main b, main img[src]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.locator("#text").evaluate("area => area.scrollHeight - area.clientHeight") <= 1


def test_api_docs_load_no_external_resource(open_page, client):
    expect(open_page(client, "/docs").get_by_text("/api/correct")).to_be_visible()
