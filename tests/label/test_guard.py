"""Which requests the label server answers. This needs no server."""

import pytest

from custom_components.workflows.guard import is_own_request

HOST = {"host": "127.0.0.1:8000"}
OWN = [
    HOST,
    {"host": "localhost:9000"},  # through an SSH tunnel
    HOST | {"origin": "http://127.0.0.1:8000", "sec-fetch-site": "same-origin"},
    HOST | {"sec-fetch-site": "none"},
]
FOREIGN = [
    {},
    {"host": "example.org:8000"},
    {"host": "127.0.0.1.example.org:8000", "origin": "http://127.0.0.1.example.org:8000"},
    *(
        HOST | {"origin": origin}
        for origin in ("https://example.org", "null", "", "http://127.0.0.1:3000", "http://localhost")
    ),
    *(HOST | {"sec-fetch-site": site} for site in ("cross-site", "same-site")),
]


@pytest.mark.parametrize("headers", OWN + FOREIGN)
def test_only_programs_here_and_the_servers_own_pages_are_answered(headers):
    assert is_own_request(headers) == (headers in OWN)
