import base64
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, strategies as st

from commission.workspace.config import secret_forms, secrets
from commission.workspace.output import escape_codes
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


ORDINARY = [
    "database",
    "us-east-1",
    "Europe/Berlin",
    "storage/logs/laravel.log",
    "./db.sqlite3",
    "noreply@example.com",
    "my_app_development",
    "django.core.mail.backends.console.EmailBackend",
    "https://api.example.com/v1?page=2",
    "redis://localhost:6379/0",
    "31536000",
    "en_US.UTF-8",
    '["http://localhost:5173"]',
    "${APP_NAME}",
    "internationalization",
]


@pytest.mark.parametrize("value", ORDINARY)
def test_ordinary_value_under_an_ordinary_name_is_not_masked(value):
    assert masker({"SETTING": value}).mask_text(f"SETTING={value}") == f"SETTING={value}"


@pytest.mark.parametrize(
    "value",
    [
        "x9Kq2mPz",
        "hunter2222",
        "a1b2-c3d4-e5f6",
        "correct-horse-battery",
        "P@ssw0rd!",
        "https://h.example/T0AB12CD3/x",
    ],
)
def test_value_that_is_no_plain_word_is_masked_under_any_name(value):
    assert masker({"SETTING": value}).mask_text(value) == "***"


@pytest.mark.parametrize("value", ["null", "secret", "pass", "changeme", "your-key-here"])
def test_placeholder_is_masked_only_beside_its_name_or_in_a_url(value):
    masks = masker({"DB_PASSWORD": value, "URL": f"pg://app:{value}@db"})
    text = 'a {0} word, DB_PASSWORD={1}, "DB_PASSWORD": "{1}", pg://app:{1}@db'
    assert masks.mask_text(text.format(value, value)) == text.format(value, "***")


def test_public_name_wins_over_a_urls_password_too():
    assert masker({"URL": "pg://app:x9Kq2mPz@db"}, public=["URL"]).mask_text(":x9Kq2mPz@") == ":x9Kq2mPz@"


CODES = st.sampled_from([b"", b"", b"\x1b[01;31m\x1b[K", b"\x1b[m", b"\x1b(B", b"\0"])


@given(st.lists(CODES, min_size=12, max_size=12), st.integers(1, 40), st.sampled_from([0, 20_000]))
def test_secret_is_masked_with_escape_codes_inside_it(codes, read, padding):
    secret = b"sk_live_51Hx"
    text = b"<" + b"".join(bytes([letter]) + code for letter, code in zip(secret, codes, strict=True)) + b">"
    chunks = [text[start : start + read] for start in range(0, len(text), read)]
    masked = streamed([secret], [b"." * padding + chunks[0], *chunks[1:]])
    assert escape_codes.shown(masked[padding:]) == b"<***>"
    assert escape_codes.colours(masked) == escape_codes.colours(text)


def shown(shop, text):
    return shop.run("ws", "exec", "shop-1", "--", "echo", text).stdout.strip()


def test_value_is_readable_while_a_file_of_the_base_holds_it(served):
    served.write({".env": "DB_PASSWORD=shoppass\n"})
    path = served.up()["path"]
    served.commit({"leak.txt": "shoppass"}, path)
    assert shown(served, "shoppass") == "***"
    served.commit({"compose.yml": "password: shoppass"})
    assert shown(served, "shoppass DB_PASSWORD=shoppass") == "shoppass DB_PASSWORD=***"
    served.commit({"compose.yml": ""})
    assert shown(served, "shoppass") == "***"


@pytest.mark.parametrize("file", [".env", ".env.local"])
@pytest.mark.parametrize("how", [["exec", "shop-1"], ["run", "shop-1", "--detach"]], ids=["exec", "detached"])
def test_secret_that_is_added_while_a_command_runs_is_masked(served, how, file):
    served.write({".env": "A=1\n"})
    served.commit({".env.example": "DB_PASSWORD=shoppass\n"})
    served.up()
    script = f"echo start; cat .env.example >> {file}; echo NEW_TOKEN=tok_9f8e7d6c5b4a >> {file}; cut -d= -f2 {file}"
    output = served.run("ws", *how, "--", "sh", "-c", script).stdout
    output += served.run("ws", "logs", "shop-1", "--follow").stdout
    assert "shoppass\n***\n" in output


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("PASSWORD_ADMIN", "***"),
        ("STRIPE_KEY", "***"),
        ("TOKEN_ISSUER", "swordfish"),
        ("AUTH_GUARD", "swordfish"),
    ],
)
def test_plain_word_is_a_secret_if_its_name_says_so(name, expected):
    assert masker({name: "swordfish"}).mask_text("swordfish") == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("EMBEDDING_MODEL", "text-embedding-3-small"),
        ("DATE_FORMAT", "%Y-%m-%d"),
        ("AUTH_MODEL", "App\\Models\\User"),
    ],
)
def test_value_of_a_setting_is_not_masked(name, value):
    assert masker({name: value}).mask_text(value) == value


def test_values_are_masked_as_a_shell_reads_them(served):
    lines = ['A_TOKEN="tok_a1\\$b2"', "export B_TOKEN=tok_b1c2;", 'export C_TOKEN="tok_c1" D_TOKEN="tok_d1"']
    served.write({".env": "\n".join(lines)})
    served.up()
    script = ". ./.env; echo $A_TOKEN $B_TOKEN $C_TOKEN $D_TOKEN"
    assert served.run("ws", "exec", "shop-1", "--", "sh", "-c", script).stdout == "*** *** *** ***\n"


def test_secret_that_a_hook_exports_is_masked_in_its_own_output(served):
    served.write(
        {"make-db": 'echo DB_PASSWORD=x9Kq2mPz >> "$COMMISSION_EXPORT"; echo made with x9Kq2mPz'}, served.out
    )
    served.configure(hooks={"post_up": ['sh "$OUT/make-db"']})
    assert "made with ***" in served.run("ws", "up", "--new", "A task").stderr
