"""Tables and listings."""

import pytest

from npulab import views


def test_a_table_lines_up_in_a_terminal():
    table = views.table([{"name": "a", "µs": 1.2345}, {"name": "long", "µs": 1234.5678}])
    assert repr(table) == "name     µs\na      1.23\nlong  1,235"


def test_a_listing_shows_the_named_definitions_as_text(tmp_path):
    file = tmp_path / "k.asc"
    file.write_text("// Both\nint a;\n\nclass Both {\n    T<b> x;\n\nprivate:\n};\n\nint z;")
    listing = views.source(file, "Both")
    assert listing.plain().endswith("\nclass Both {\n    T<b> x;\n\nprivate:\n};")
    assert "T&lt;b&gt;" in listing.html() and "int a;" in views.source(file).plain()
    with pytest.raises(ValueError, match="does not define Neither"):
        views.source(file, "Neither")


def test_a_table_s_cells_are_written_by_their_type():
    table = views.table([[-12345, 0.5, None, True, "{0}"]], list("abcde"), title="All")
    assert table.plain().split()[6:] == ["−12,345", "0.500", "–", "True", "{0}"]
