import base64
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, strategies as st

from commission.workspace.config import secret_forms, secrets
from commission.workspace.output.masking import MaskedStream, Masker


def streamed(patterns, chunks):
    parts = []
    stream = MaskedStream(Masker.of(patterns), parts.append)
    for chunk in chunks:
        stream.write(chunk)
    stream.close()
    return b"".join(parts)


def plainly_masked(patterns, data):
    hidden = set()
    for pattern in patterns:
        start = data.find(pattern)
        while start >= 0:
            hidden.update(range(start, start + len(pattern)))
            start = data.find(pattern, start + 1)
    return b"".join(
        data[at : at + 1] if at not in hidden else b"" if at - 1 in hidden else b"***"
        for at in range(len(data))
    )


def words(low, high):
    return st.text("ab\n", min_size=low, max_size=high).map(str.encode)


@given(st.lists(words(1, 6), max_size=4), st.lists(words(0, 9), max_size=10))
def test_stream_masks_the_same_however_reads_split_it(patterns, chunks):
    assert streamed(patterns, chunks) == plainly_masked(patterns, b"".join(chunks))


@given(st.lists(words(3, 60), min_size=1, max_size=4), st.data())
def test_large_reads_are_masked_like_small_ones(patterns, data):
    pieces = data.draw(st.lists(st.sampled_from(patterns) | words(0, 9) | st.just(b"." * 300), max_size=8))
    text = b"." * 17_000 + b"".join(pieces)
    assert streamed(patterns, [text]) == plainly_masked(patterns, text)


def test_only_a_possible_start_of_a_secret_is_held_back():
    parts = []
    MaskedStream(Masker.of([b"secret"]), parts.append).write(b"Continue? sec")
    assert parts == [b"Continue? "]


def test_long_secret_is_masked_whole():
    secret = bytes(range(33, 127)) * 5
    assert streamed([secret], [b"<" + secret[:100], secret[100:] + b">"]) == b"<***>"


def masker(files=(), inherited=(), public=()):
    return Masker(secret_forms.to_mask(secrets.among(dict(files).items(), dict(inherited), public, ())))


VALUE = 'p@ss "word"/é+42?>>'


@pytest.mark.parametrize(
    "form",
    [
        VALUE,
        quote(VALUE),
        quote(VALUE, safe=""),
        quote_plus(VALUE),
        json.dumps(VALUE)[1:-1],
        json.dumps(VALUE, ensure_ascii=False)[1:-1],
        base64.b64encode(VALUE.encode()).decode().rstrip("="),
        base64.urlsafe_b64encode(VALUE.encode()).decode().rstrip("="),
    ],
)
def test_encoded_forms_are_masked(form):
    assert masker({"ANY": VALUE}).mask_text(f"<{form}>") == "<***>"


@pytest.mark.parametrize("user", ["a:", "ab:", "abc:"])
def test_base64_is_masked_at_any_offset(user):
    encoded = base64.b64encode(f"{user}{VALUE}\n".encode()).decode()
    assert len(masker({"ANY": VALUE}).mask_text(encoded)) < 16


def test_each_line_of_a_key_and_the_password_of_a_url_are_masked():
    masks = masker({"CERT": "first line\nsecond line", "URL": "postgres://app:hunter%212@db/shop"})
    assert masks.mask_text("second line, hunter!2, hunter%212") == "***, ***, ***"


def test_public_values_stay_readable_whatever_their_name():
    files = {"DEBUG": "true", "PORT": "3000", "MODE": "development", "APP": "The Big Shop", "PIN": "4711"}
    inherited = {"GH_TOKEN": "inherited", "EDITOR": "some-editor", "SSH_AUTH_SOCK": "/run/agent"}
    text = "true 3000 development The Big Shop some-editor /run/agent"
    assert masker(files, inherited, ["APP", "PIN"]).mask_text(f"{text} 4711 inherited") == f"{text} 4711 ***"
