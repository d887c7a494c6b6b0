import pytest

from wat_pipeline import InputError
from wat_pipeline.sources.addresses import check_url, shown, with_credentials

ENCODED = "rtsp://me:p%40ss%3Aw%2Frd%231%25@camera:554/a?b=c"


def test_a_password_given_apart_equals_an_encoded_one():
    assert with_credentials("rtsp://old:old@camera:554/a?b=c", "me", "p@ss:w/rd#1%") == ENCODED
    assert with_credentials(ENCODED, "", "") == ENCODED


@pytest.mark.parametrize(
    "url",
    [ENCODED, "rtsp://me:p@ss:w/rd#1%@camera:554/a", "rtsp://camera:554/user=me&password=x", "rtsp://camera:554?key=x"],
)
def test_only_the_host_is_shown(url):
    assert shown(url) == "rtsp://camera:554"


@pytest.mark.parametrize(
    "url",
    [
        "file:///secret",
        "/secret",
        "concat:http://a/secret",
        "subfile,,start,0,end,9,:/secret",
        "webcam:0",
        "rtsp://",
        "rtsp://me:sec@ret:w/rd#1%@camera/a",
        "rtsp://me:12/secret@camera/a",
        "http://camera/secret\r\nHost: other",
    ],
)
def test_other_sources_are_refused_without_being_repeated(url):
    with pytest.raises(InputError, match="'door'") as refused:
        check_url(url, "door")
    assert "secret" not in str(refused.value)
