"""How any file of a user's becomes text, and YAML becomes values."""

import pytest

from fencing import userfiles
from fencing.errors import FencingError

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("password", ["pw", "p§\n", "hünter2\n", "x+AGE-y", "a😀"])
def test_a_short_password_is_the_same_in_every_unicode_encoding(password, encoding):
    assert userfiles.decode(password.encode(encoding)) == password


@pytest.mark.parametrize("password", ["ü1", "hünter2\n", "é"])
def test_an_accent_in_a_code_page_is_never_guessed(password):
    with pytest.raises(FencingError, match="line 1 is not UTF-8"):
        userfiles.decode(password.encode("cp1252"))


@pytest.mark.parametrize(
    ("text", "documents"),
    [
        ("[0123, on, 1e3, 12:30, !!int 7, 'null', null, ~]", [["0123", "on", "1e3", "12:30", "7", "null", None, None]]),
        ("[&x a, *x, &x b, *x]", [["a", "a", "b", "b"]]),
        ("&x a\n---\n*x", ["a", "a"]),
        ("[&x {k: a}, &y {k: b, l: b}, {<<: [*x, *y]}]", [[{"k": "a"}, {"k": "b", "l": "b"}, {"k": "a", "l": "b"}]]),
        ("[&x {k: a}, {k: own, <<: *x}]", [[{"k": "a"}, {"k": "own"}]]),
    ],
)
def test_yaml_is_read_as_text_with_its_anchors_and_merges(text, documents):
    assert userfiles.yaml_documents(text) == documents


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: b\npassword: *s3cret", "line 2 has an alias with no anchor"),
        ("password: !s3cret", "line 1 has a tag"),
        ("&x [*x]", "has an alias with no anchor"),
        ("a:\n\tpassword: s3cret", "line 2 .* not tabs"),
        ("password:\u00a0s3cret\nb: c", "line 2 .* no-break space"),
        ("```yaml\npassword: s3cret\n```", "line 1 .* Markdown"),
        ("[a]: b", "has a key that is not text"),
        ("<<: a", "merges something that is not a mapping"),
        pytest.param("[" * 100_000, "line 1 .* nest", id="deep"),
        pytest.param(
            "&a0 x\n" + "".join(f"--- &a{n + 1} {'[' * 30}*a{n}{']' * 30}\n" for n in range(50)),
            "aliases that are nested",
            id="deep through aliases",
        ),
    ],
)
def test_yaml_that_is_refused_is_not_quoted(text, cause):
    with pytest.raises(FencingError, match=cause) as refusal:
        userfiles.yaml_documents(text)
    assert "s3cret" not in str(refusal.value)
