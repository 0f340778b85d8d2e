import io

import pytest
import requests

from altrans.errors import AltransError
from altrans.rewards.languagetool.client import LanguageToolClient


@pytest.mark.parametrize("languages", [b'{"detail": "Not Found"}', b'[{"code": "en", "longCode": "en-US"}]'])
def test_unexpected_json_response_raises(monkeypatch, languages):
    def create_response(body):
        response = requests.Response()
        response.raw = io.BytesIO(body)
        return response

    monkeypatch.setattr(requests, "get", lambda *_, **__: create_response(languages))
    monkeypatch.setattr(requests, "post", lambda *_, **__: create_response(b'{"message": "Bad Gateway"}'))
    with pytest.raises(AltransError, match="unexpected response format"):
        LanguageToolClient("http://languagetool.invalid")
