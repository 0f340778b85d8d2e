import io
import json
import shutil
import socket
import zipfile
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlencode

import pytest
from PIL import Image
from servers import wait_until

from altrans.checker.checker import Checker
from altrans.checker.server.batching import MAX_BATCH_CHARACTERS
from altrans.checker.server.policy_reloader import PolicyReloader
from altrans.classroom.policy_registry import PolicyRegistry
from altrans.models.manifest import Manifest

KEY = "0123456789abcdef"
FEEDBACK = {"writer": "a" * 32, "verdict": "rewrite", "draft": "It rain.", "suggestion": "It rains."}
LONG_TEXT = "He go home. " * (MAX_BATCH_CHARACTERS // 4)


def post_text(client, text="He go home.", headers=None, **fields):
    return client.post("/api/correct", json={"text": text, **fields}, headers=headers)


def post_document(client, name, content):
    return client.post("/api/document", json={"name": name, "content": b64encode(content).decode()})


def send_raw_request(client, path, text):
    """Returns the open connection, without reading the response."""
    content = b64encode(text.encode()).decode()
    body = {
        "/api/correct": json.dumps({"text": text}),
        "/api/document": json.dumps({"name": "essay.txt", "content": content}),
        "/v2/check": urlencode({"text": text}),
    }[path]
    content_type = "x-www-form-urlencoded" if path == "/v2/check" else "json"
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/{content_type}\r\n"
    connection = socket.create_connection((client.base_url.host, client.base_url.port))
    connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
    return connection


def wait_for_metric(client, line):
    wait_until(lambda: line in client.get("/metrics").text, timeout_s=20)


def test_response_has_policy_version_and_code_point_offsets(trained_client, miniature_export):
    text = "😀\n\nHe go home."
    response = post_text(trained_client, text).json()
    [edit] = response["edits"]
    assert response["text"] == "😀\n\nHe goes home."
    assert response["policy"] == Checker(miniature_export).version
    assert text[edit["start"] : edit["end"]] == "go"
    assert edit["kind"] == "agreement"
    assert text[slice(*response["sentences"][-1])] == "He go home."
    assert post_text(trained_client, "I recieve a letter.").json()["edits"]
    assert not post_text(trained_client, "I recieve a letter.", words=["recieve"]).json()["edits"]


def test_image_is_an_upload_and_never_a_path(client, spy_checker, tmp_path):
    path = tmp_path / "image.png"
    Image.new("RGB", (30, 20)).save(path)
    assert post_text(client, picture=b64encode(path.read_bytes()).decode()).status_code == 200
    for reference in (str(path), b64encode(bytes(path)).decode(), f"{client.base_url}/page/icon.svg"):
        assert post_text(client, picture=reference).status_code == 422
    assert spy_checker.image_sizes == [(30, 20)]


def test_document_keeps_its_markup(client):
    response = post_document(client, "notes.md", b"He go home.\r\n\r\n    He go home.\r\n").json()
    assert b64decode(response["content"]) == b"He goes home.\r\n\r\n    He go home.\r\n"


def test_oversized_requests_never_reach_the_policy(start_server, spy_checker):
    client = start_server(max_characters=20, max_megabytes=0.5)
    spy_checker.batches.clear()
    zip_bomb = io.BytesIO()
    with zipfile.ZipFile(zip_bomb, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", bytes(65 * 2**20))
    assert "64 MiB" in post_document(client, "essay.docx", zip_bomb.getvalue()).json()["detail"]
    assert post_text(client, "x" * 21).status_code == 413
    assert post_document(client, "essay.txt", b"x" * 21).status_code == 413
    assert post_text(client, picture="A" * 600_000).status_code == 413
    chunked_body = iter([b" " * 600_000])
    assert client.post("/api/correct", content=chunked_body).status_code == 413
    assert not spy_checker.batches


def test_queued_requests_share_a_batch_and_a_full_queue_returns_503(start_server, spy_checker):
    client = start_server(max_queue=3)
    spy_checker.block()
    texts = ["She has cat.", "crash", "They was happy."]
    with ThreadPoolExecutor(4) as pool:
        pool.submit(post_text, client)
        assert spy_checker.called.wait(20)
        futures = [pool.submit(post_text, client, text) for text in texts]
        wait_for_metric(client, "altrans_waiting_requests 3")
        overflow = post_text(client)
        spy_checker.unblocked.set()
    assert overflow.status_code == 503
    assert overflow.headers["retry-after"] == "1"
    assert sorted(spy_checker.batches[1]) == sorted(texts)
    assert [future.result().json().get("text") for future in futures] == [
        "She has a cat.",
        None,
        "They were happy.",
    ]


@pytest.mark.parametrize("path", ["/api/correct", "/api/document", "/v2/check"])
def test_abandoned_requests_leave_the_queue(client, spy_checker, path, caplog):
    spy_checker.block()
    connections = [send_raw_request(client, "/api/correct", LONG_TEXT)]
    assert spy_checker.called.wait(20)
    connections += [send_raw_request(client, path, LONG_TEXT) for _ in range(3)]
    wait_for_metric(client, "altrans_waiting_requests 3")
    for connection in connections:
        connection.close()
    wait_for_metric(client, "altrans_waiting_requests 0")
    wait_for_metric(client, 'route="/api/correct",status="499"')
    spy_checker.unblocked.set()
    assert post_text(client, "They was happy.").json()["text"] == "They were happy."
    [first_chunk], last_batch = spy_checker.batches
    assert len(first_chunk) < MAX_BATCH_CHARACTERS
    assert last_batch == ["They was happy."]
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_short_request_is_served_between_the_chunks_of_a_long_one(client, spy_checker):
    spy_checker.block()
    with ThreadPoolExecutor(2) as pool:
        long_request = pool.submit(post_text, client, LONG_TEXT)
        assert spy_checker.called.wait(20)
        pool.submit(post_text, client, "They was happy.")
        wait_for_metric(client, "altrans_waiting_requests 1")
        spy_checker.unblocked.set()
    assert "They was happy." in spy_checker.batches[1]
    assert long_request.result().json()["text"] == LONG_TEXT.replace("go", "goes")


def test_errors_never_quote_request_text(client, caplog):
    caplog.set_level("DEBUG")
    responses = [
        post_text(client, "My crash diary."),
        post_text(client, ["My diary."]),
        client.post("/v2/check", data={"data": "My diary."}),
    ]
    assert [response.status_code for response in responses] == [500, 422, 400]
    assert "KeyError" in caplog.text
    assert "diary" not in caplog.text + "".join(response.text for response in responses)


def test_lone_surrogate_is_rejected(trained_client):
    body = rb'{"text": "My diary \ud83d"}'
    response = trained_client.post("/api/correct", content=body, headers={"content-type": "application/json"})
    assert response.status_code == 422
    assert "diary" not in response.text


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example:8081"},
        {"host": "localhost.example"},
        {"origin": "https://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"x-forwarded-for": "192.0.2.1"},
    ],
)
def test_without_a_key_remote_and_cross_site_requests_are_rejected(client, store, headers):
    assert client.post("/api/feedback", json=FEEDBACK, headers=headers).status_code == 403
    assert client.post("/v2/check", data={"text": "Hi."}, headers=headers).status_code == 403
    assert not store.read_feedback()


def test_browser_extension_may_check_text_but_not_send_feedback(client):
    headers = {"origin": "moz-extension://8c1f-22"}
    response = client.post("/v2/check", data={"text": "Hi."}, headers=headers)
    assert response.status_code == 200
    assert response.headers["access-control-allow-origin"] == headers["origin"]
    assert client.post("/api/feedback", json=FEEDBACK, headers=headers).status_code == 403


def test_key_is_required_except_on_public_routes(start_server):
    client = start_server(key=KEY)
    public_paths = {"/health", "/api/about", "/v2/languages", "/v2/maxtextlength", "/v2/configinfo"}
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        for method in methods:
            response = client.request(method, path, headers={"authorization": "Bearer incorrect"})
            assert response.status_code == (200 if path in public_paths else 401), path
            assert KEY not in response.text
    assert post_text(client).status_code == 401
    assert post_text(client, headers={"authorization": f"Bearer {KEY}", "host": "school.example"}).is_success
    assert client.post("/v2/check", data={"text": "He go home.", "apiKey": KEY}).json()["matches"]


@pytest.mark.parametrize("key", ["ключ-для-класса-7", "clé-de-la-classe-7", "100%25-of-the-class"])
def test_key_is_accepted_as_utf8_or_percent_encoded(start_server, key):
    client = start_server(key=key)
    for token in (key.encode(), quote(key).encode()):
        assert post_text(client, headers={"authorization": b"Bearer " + token}).status_code == 200
        assert post_text(client, headers={"authorization": b"Bearer x" + token}).status_code == 401
    assert client.post("/v2/check", data={"text": "Hi.", "apiKey": key}).status_code == 200


def test_only_feedback_is_stored_and_its_writer_can_delete_it(client, store):
    post_text(client)
    assert not store.path.parent.exists()
    assert [client.post("/api/feedback", json=FEEDBACK).json()["stored"] for _ in range(2)] == [1, 0]
    client.post("/api/feedback", json=FEEDBACK | {"writer": "Ana"})
    assert client.delete("/api/feedback/Ana").status_code == 422
    assert client.delete(f"/api/feedback/{FEEDBACK['writer']}").json() == {"deleted": 1}
    assert [row.writer for row in store.read_feedback()] == ["Ana"]
    metrics = client.get("/metrics").text
    assert 'altrans_requests_total{route="/api/feedback/{writer}",status="200"} 1' in metrics
    assert "Ana" not in metrics


def test_withdrawal_erases_only_the_identical_row_of_a_random_writer_id(client, store):
    rows = [FEEDBACK, FEEDBACK | {"suggestion": "It rained."}, FEEDBACK | {"writer": "Ana"}]
    for row in rows:
        client.post("/api/feedback", json=row)
    assert [client.post("/api/feedback/withdraw", json=FEEDBACK).json()["deleted"] for _ in range(2)] == [
        1,
        0,
    ]
    assert client.post("/api/feedback/withdraw", json=rows[2]).status_code == 422
    assert [row.model_dump(include=set(FEEDBACK)) for row in store.read_feedback()] == rows[1:]


def test_unusable_store_is_reported_and_logged_with_its_path(client, store, caplog):
    store.path.parent.write_text("not a directory")
    response = client.post("/api/feedback", json=FEEDBACK)
    assert response.status_code == 503
    assert "feedback store" in response.json()["detail"]
    assert str(store.path) in caplog.text


def test_promotion_and_rollback_drop_no_request(start_server, miniature_export, tmp_path):
    candidate = shutil.copytree(miniature_export, tmp_path / "candidate")
    Manifest.from_directory(candidate).replace_fields(threshold=0.51).write_to_directory(candidate)
    registry = PolicyRegistry(tmp_path, miniature_export)
    client = start_server(PolicyReloader(registry.get_current_policy, Checker, poll_interval_s=0.02))

    def get_served_version():
        return post_text(client).raise_for_status().json()["policy"]

    base_version = get_served_version()
    promoted_directory = registry.promote_policy(candidate, expected_current=miniature_export)
    wait_until(lambda: get_served_version() == promoted_directory.name, timeout_s=20)
    registry.revert_promotion()
    wait_until(lambda: get_served_version() == base_version, timeout_s=20)

    (candidate / "model.onnx").write_bytes(b"corrupted")
    registry.promote_policy(candidate, expected_current=miniature_export)
    wait_until(
        lambda: client.get("/health").json() == {"status": "stale", "policy": base_version}, timeout_s=20
    )
    assert get_served_version() == base_version
