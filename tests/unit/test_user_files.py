import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._ansible import without_blanks
from ansible_collections.edgeops.maintenance.plugins.module_utils._core.errors import MaintenanceError
from ansible_collections.edgeops.maintenance.plugins.module_utils._upgrade import documents
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._user_files import LARGEST_TEXT, text_of
from hypothesis import given
from hypothesis import strategies as st

LINES = st.lists(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1), min_size=1, max_size=5)
ENDS = st.sampled_from(["\n", "\r\n", "\r"])


@given(LINES, ENDS, st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]))
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, lines, end, encoding):
    (tmp_path / "file").write_bytes(("\ufeff" + end.join(lines)).encode(encoding))
    assert text_of("files", tmp_path / "file") == "\n".join(lines)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_needs_no_byte_order_mark(tmp_path, encoding):
    (tmp_path / "file").write_bytes("a: Zürich\r\n".encode(encoding))
    assert text_of("files", tmp_path / "file") == "a: Zürich\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a: 1\nb: Zürich".encode("cp1252"), "is not UTF-8 at line 2"),
        (b" \r\n", "is empty"),
        (b"a" * (LARGEST_TEXT + 1), "is over 4 MiB"),
    ],
    ids=range(3),
)
def test_a_file_that_cannot_be_read_for_sure_is_refused(tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(MaintenanceError, match=f"^files .*{cause}"):
        text_of("files", tmp_path / "file")


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("apiVersion:\xa0v1\nkind: Secret", "line 1, which has a no-break space"),
        ("```yaml\nkind: Secret\n```", "line 1, which has a Markdown fence"),
        ("a: 1\nb: c: d", "line 2"),
    ],
)
def test_a_fault_that_an_editor_hides_is_named(text, place):
    with pytest.raises(documents.Undecodable, match=f"is not valid YAML at {place}$"):
        documents.parse(text)


@given(st.lists(st.from_regex(r"[a-z0-9/-]+", fullmatch=True), min_size=1), ENDS | st.sampled_from([",", ", ", ",\n"]))
def test_a_list_may_be_typed_into_a_surveys_text_area(names, between):
    assert without_blanks({"nodes": {"type": "list"}}, {"nodes": between.join(names) + between}) == {"nodes": names}
