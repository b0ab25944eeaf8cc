"""Stream Load's `where`, and expressions in `columns`."""


def test_columns_are_derived_and_rows_filtered(unstarted):
    unstarted.create("id BIGINT, name VARCHAR, day DATE, seen TIMESTAMP")
    http = unstarted.start()
    columns = (
        "id, first, last, t, name=concat(upper(first), ' ', `last`), seen=from_unixtime(t), day=to_date(seen)"
    )
    body = "1\tann\tlee\t1798758000\n2\tbo\tray\t0\n3\tcy\t\\N\t0\n"
    reply = http.load(body, columns=columns, where='id != 2 and day >= "1970-01-01"', timezone="+02:00")
    assert [reply[f"Number{kind}Rows"] for kind in ("Total", "Loaded", "Unselected", "Filtered")] == [
        3,
        2,
        1,
        0,
    ]
    assert http.headrace.rows() == [
        ["1", "ANN lee", "2027-01-01", "2027-01-01 01:00:00"],
        ["3", "", "1970-01-01", "1970-01-01 02:00:00"],
    ]


def test_a_row_that_fails_counts_as_filtered(http):
    headers = {
        "columns": "n, name, id=n * 2",
        "format": "json",
        "jsonpaths": '["$.n", "$.name"]',
        "strict_mode": "true",
    }
    body = '{"n": 4, "name": "a"}\n{"n": "x", "name": "b"}'
    assert '"x"' in http.fails(body, **headers)
    assert http.load(body, **headers, max_filter_ratio=0.5)["NumberFilteredRows"] == 1
    assert http.headrace.rows() == [["8", "a"]]


def test_a_load_of_which_no_row_is_selected_succeeds(http):
    assert http.load("1\ta\n", where="id > 1")["NumberUnselectedRows"] == 1
    assert "nope" in http.fails("1\ta\n", where="nope > 1")
    assert http.headrace.rows() == []
