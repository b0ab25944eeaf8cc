"""CSV and JSON as other programs write them: each loads as it was meant, or the load asks."""

import json

import pytest

TO_LAKE = ("--table", "t", "--lake", "lake")


def options(*settings):
    return [word for setting in settings for word in ("-o", setting)]


def create(headrace, columns, *more):
    headrace.run("table", "create", "t", "--lake", "lake", "--columns", columns, *more)


NOTES = "".join(f'# note {n}, with a comma and a " quote\n' for n in range(150))

# The text, what the load asks for without options, the options, and the rows then.
ASKS = {
    "code page": ("id,city\n1,Łódź\n".encode("cp1250"), "-o encoding=", ["encoding=cp1250"], [["1", "Łódź"]]),
    "escaped quote": (
        'id,title\n1,"a \\"b\\" c"\n2,"d\\, e"\n',
        "-o 'escape=\\'",
        ["escape=\\"],
        [["1", 'a "b" c'], ["2", "d, e"]],
    ),
    "MySQL": (
        "1\ta\\\nb\tx\\\\y\n2\tc\\\td\t\\N\n3\te\tf\n4\tg\th\n",
        "-o 'escape=\\'",
        ["escape=\\"],
        [["1", "a\nb", "x\\y"], ["2", "c\td", ""], ["3", "e", "f"], ["4", "g", "h"]],
    ),
    "stray quotes": (
        'id\tsize\tn\n1\t"big\t5\n2\tsmall\t6\n3\t7"\t7\n',
        "-o quote=none",
        ["quote=none"],
        [["1", '"big', "5"], ["2", "small", "6"], ["3", '7"', "7"]],
    ),
    "leading quote": ('id\ttitle\n1\t"A" b\n', "-o quote=none", ["quote=none"], [["1", '"A" b']]),
    "comment like a header": (
        '# units m,s\nx,y\n1,2\n#,"\n3,4\n',
        "comment=#",
        ["comment=#"],
        [["1", "2"], ["3", "4"]],
    ),
    "long comment": (NOTES + "x,y,z\n1,2,3\n", "comment=#", ["comment=#"], [["1", "2", "3"]]),
    "long delimiter": ("a~|~b\n1~|~x\n", '"~|~"', ["delimiter=~|~"], [["1", "x"]]),
    "spaces": (
        " 1.5   2.0 \n10.5 3.0\n",
        "delimiter=spaces",
        ["delimiter=spaces"],
        [["1.5", "2.0"], ["10.5", "3.0"]],
    ),
    "rule and footer": (
        "id,n\n--,-\n1,2\n3,4\n\n(2 rows affected)\n",
        "-o skip_after_header=",
        ["skip_after_header=1", "skip_footer=1"],
        [["1", "2"], ["3", "4"]],
    ),
    "totals": ("id,n\n1,2\n3,4\nTotal,6\n", "-o skip_footer=", ["skip_footer=1"], [["1", "2"], ["3", "4"]]),
    "a word that is data": (
        "id\n1\n2\nnone yet\n",
        "-o types=",
        ["types=id VARCHAR"],
        [["1"], ["2"], ["none yet"]],
    ),
    "numbered columns": ("0,1,kind\n1.5,2.5,a\n", "-o header=", ["header=true"], [["1.5", "2.5", "a"]]),
    "text alone": (
        "ox,north\ncat,north\n",
        "-o header=",
        ["header=false"],
        [["ox", "north"], ["cat", "north"]],
    ),
    "envelope": (
        '{"n": 2, "items": [{"id": 1}, {"id": 2}]}',
        "json_root=$.items",
        ["json_root=$.items"],
        [["1"], ["2"]],
    ),
    "one row": ('{"n": 2, "items": [{"id": 1}]}', "json_root=$'", ["json_root=$"], [["2", '[{"id":1}]']]),
}


@pytest.mark.parametrize("kind", ASKS)
def test_a_file_with_two_readings_names_the_option_that_settles_it(headrace, kind):
    text, advice, settings, rows = ASKS[kind]
    name = headrace.write("data", text)
    assert advice in headrace.fails("load", name, *TO_LAKE)
    assert headrace.tables() == []
    headrace.load(name, *options(*settings))
    assert headrace.rows() == rows


# The text, the options, the columns and the rows.
LOADS = {
    "Hive's text": ("1\x01a,b\n2\x01\\N\n", [], "column1 BIGINT, column2 VARCHAR", [["1", "a,b"], ["2", ""]]),
    "joined files": (
        "id,n\n1,a\nid,n\n2,b\n\ufeffid,n\n",
        [],
        "id BIGINT, n VARCHAR",
        [["1", "a"], ["2", "b"]],
    ),
    "a value like its header": ("word\nword\nox\n", ["header=true"], "word VARCHAR", [["word"], ["ox"]]),
    "quoted codes": ('n,v\n1,"2.10"\n2,"2.1"\n', [], "n BIGINT, v VARCHAR", [["1", "2.10"], ["2", "2.1"]]),
    "all quoted": ('"n","v"\n"1","2.5"\n', [], "n BIGINT, v DOUBLE", [["1", "2.5"]]),
    "quoted thousands": ('n,v\n1,"1,234.5"\n', [], "n BIGINT, v DOUBLE", [["1", "1234.5"]]),
    "lines in quotes": (
        'a,b,c\n1,"x,y\nz,w",2\n',
        [],
        "a BIGINT, b VARCHAR, c BIGINT",
        [["1", "x,y\nz,w", "2"]],
    ),
    "NumPy's header": ("# x,y\n1,2\n", [], "# x BIGINT, y BIGINT", [["1", "2"]]),
    "a tie in the last digit": ("x\n0.5000076293945313\n", [], "x DOUBLE", [["0.5000076293945312"]]),
    "a long id with a point": ("x\n9007199254740993.0\n", [], "x VARCHAR", [["9007199254740993.0"]]),
    "PostgreSQL's text": (
        "1\ta\\nb\\tc\\\\n\n2\t\\N\n",
        ["escape=\\"],
        "column1 BIGINT, column2 VARCHAR",
        [["1", "a\nb\tc\\n"], ["2", ""]],
    ),
    "several NULLs": (
        "n,at,s\n-999,0000-00-00,\\N\n1,2026-01-02,x\n",
        ["null=\\N", "null=0000-00-00", "null=-999"],
        "n BIGINT, at DATE, s VARCHAR",
        [["", "", ""], ["1", "2026-01-02", "x"]],
    ),
    "declared types": (
        "zip,p\n501,1.5\n",
        ["types=ZIP VARCHAR, p DECIMAL(9,2)"],
        "ZIP VARCHAR, p DECIMAL(9,2)",
        [["501", "1.50"]],
    ),
    "keys that differ in case": (
        '{"E": 5}\n{"e": "x", "E": 1}\n{"E": 2, "e": "y"}\n',
        [],
        "E BIGINT, e_2 VARCHAR",
        [["5", ""], ["1", "x"], ["2", "y"]],
    ),
    "one key in two cases": ('{"id": 1}\n{"ID": 2.5}\n', [], "id DOUBLE", [["1.0"], ["2.5"]]),
    "nine digits and a zone": (
        '{"t": "2026-01-01T01:00:00.000000001+01:00"}\n',
        [],
        "t TIMESTAMP_NS",
        [["2026-01-01 00:00:00.000000001"]],
    ),
}


@pytest.mark.parametrize("kind", LOADS)
def test_a_file_with_one_reading_loads_and_so_does_the_next_like_it(headrace, kind):
    text, settings, columns, rows = LOADS[kind]
    for _ in range(2):
        headrace.load(headrace.write("data", text), *options(*settings))
    assert (headrace.columns(), headrace.rows()) == (columns, rows * 2)


def test_a_footer_is_found_however_long_the_file(headrace):
    text = "id,name\n" + "".join(f"{n},name {n}\n" for n in range(200_000)) + "Total,all\n"
    assert (
        'line 200002, column "id": "Total"'
        in headrace.run("load", headrace.write("a", text), *TO_LAKE, code=1).stderr
    )
    assert headrace.load("-", "-o", "skip_footer=1", stdin=text.encode())["rows"] == 200_000
    assert headrace.columns() == "id BIGINT, name VARCHAR"


def test_dates_with_short_years_stay_text_with_a_hint(headrace):
    said = headrace.run("load", headrace.write("a", "id,day\n1,1/4/22\n"), *TO_LAKE).stderr
    assert '"day"' in said and "-o date_format=" in said
    assert headrace.columns() == "id BIGINT, day VARCHAR"


def test_what_postgresql_writes_loads_into_typed_columns(headrace):
    create(headrace, "h BLOB, n INTEGER[][], s VARCHAR[], j JSON[], cash DECIMAL(9,2), span INTERVAL")
    text = (
        "h,n,s,j,cash,span\n"
        '\\xdead00,"{{1,2},{NULL,4}}","{a b,""x,\\""y"",""NULL""}","{""{\\""k\\"":1}""}",'
        '"-$1,234.50",1 mon 02:00:00\n'
        "\\x,{},{},{},$3.00,00:00:01\n"
    )
    headrace.load(headrace.write("a.csv", text))
    assert headrace.rows() == [
        [
            "\\xDE\\xAD\\x00",
            "[[1,2],[null,4]]",
            '["a b","x,\\"y","NULL"]',
            '[{"k":1}]',
            "-1234.50",
            "1 month 02:00:00",
        ],
        ["", "[]", "[]", "[]", "3.00", "00:00:01"],
    ]


def test_a_blob_that_would_read_as_postgresqls_is_written_so_that_it_loads_back(headrace):
    create(headrace, "h BLOB")
    headrace.load(headrace.write("a.csv", "h\n\\x003132\n"))
    headrace.load("-", stdin=headrace.run("scan", "t", "--lake", "lake", "--format", "csv").stdout.encode())
    assert headrace.rows() == [["\\x001\\x32"]] * 2


def test_a_time_with_too_many_digits_is_refused_unless_it_may_be_cut(headrace):
    create(headrace, "at TIMESTAMPTZ, s TIMESTAMP_S, t TIME")
    name = headrace.write(
        "a.csv", "at,s,t\n1969-12-31 23:59:59.9999999 +00:00,2026-01-01 00:00:00.5,10:00:00.1234567\n"
    )
    assert "time_precision=truncate" in headrace.fails("load", name, *TO_LAKE)
    headrace.load(name, "-o", "time_precision=truncate")
    assert headrace.rows() == [["1969-12-31 23:59:59.999999+00", "2026-01-01 00:00:00", "10:00:00.123456"]]


def test_new_columns_get_types_wherever_they_first_appear(headrace):
    create(headrace, "id BIGINT, who STRUCT(name VARCHAR)")
    rows = [{"id": n, "who": {"name": "x" * 40}, "never": None} for n in range(40_000)]
    rows.append({"id": -1, "who": {"name": "y", "age": 7}, "day": "2026-03-01", "tags": [1.5]})
    name = headrace.write("a.jsonl", "\n".join(map(json.dumps, rows)))
    assert "--on-new-column" in headrace.fails("load", name, *TO_LAKE)
    headrace.load(name, "--on-new-column", "add")
    headrace.load(headrace.write("b.csv", "id,n,zip\n-2,5,0123\n"), "--on-new-column", "add")
    assert (
        headrace.columns()
        == "id BIGINT, who STRUCT(name VARCHAR, age BIGINT), day DATE, tags DOUBLE[], n BIGINT, zip VARCHAR"
    )
    assert headrace.rows()[-2:] == [
        ["-1", '{"name":"y","age":7}', "2026-03-01", "[1.5]", "", ""],
        ["-2", "", "", "", "5", "0123"],
    ]


@pytest.mark.parametrize(("value", "wider"), [("10.5", "DOUBLE"), ("02134", "VARCHAR")])
def test_a_value_that_outgrows_a_guessed_type_gives_the_command_that_makes_room(headrace, value, wider):
    headrace.load(headrace.write("a.csv", "id,x\n1,7\n"))
    name = headrace.write("b.csv", f"id,x\n2,{value}\n")
    assert f'headrace table alter t --retype-column "x {wider}"' in headrace.fails("load", name, *TO_LAKE)
    headrace.run("table", "alter", "t", "--lake", "lake", "--retype-column", f"x {wider}")
    headrace.load(name)
    assert headrace.rows()[1] == ["2", value]


def test_a_declared_integer_takes_leading_zeros(headrace):
    create(headrace, "id BIGINT, x BIGINT")
    headrace.load(headrace.write("b.csv", "id,x\n2,007\n"))
    assert headrace.rows() == [["2", "7"]]


def event(op, before=None, after=None):
    return {"before": before, "after": after, "op": op, "source": {"lsn": 1}, "ts_ms": 1}


def load_events(headrace, *events, run=None):
    name = headrace.write("events", "\n".join(map(json.dumps, events)))
    return (run or headrace.run)(
        "load", name, *TO_LAKE, "-o", "envelope=debezium", "--missing-columns", "default"
    )


def test_debeziums_events_apply_in_order_in_any_of_their_forms(headrace):
    create(headrace, "id BIGINT, day DATE, raw BLOB, doc JSON", "--key", "id")
    load_events(
        headrace,
        event("r", after={"id": 1}),
        event("c", after={"id": 2}),
        {
            "schema": {"type": "struct"},
            "payload": event("u", after={"id": 2, "day": 1, "raw": "3q0=", "doc": "[1]"}),
        },
        event("d", before={"id": 1}),
        None,
        {"id": 3, "__deleted": "false", "__table": "t"},
        {"id": 4, "__op": "c"},
        {"id": 3, "day": None, "__deleted": "true"},
        {"schema": None, "payload": None},
    )
    assert sorted(headrace.rows()) == [["2", "1970-01-02", "\\xDE\\xAD", "[1]"], ["4", "", "", ""]]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (event("u", after={"id": 1, "s": "__debezium_unavailable_value"}), "REPLICA IDENTITY FULL"),
        (event("u", after={"id": 1, "at": 1767225600000}), "time.precision.mode"),
        (event("t"), "truncates"),
        (event("d"), '"before"'),
        (event("c", after={"id": 1, "more": 2}), 'no column "more"'),
    ],
)
def test_an_event_that_cannot_be_applied_as_it_is_fails(headrace, bad, cause):
    create(headrace, "id BIGINT, s VARCHAR, at TIMESTAMP", "--key", "id")
    message = load_events(headrace, event("c", after={"id": 5}), bad, run=headrace.fails)
    assert "events line 2" in message and cause in message
    assert headrace.rows() == []


def test_debeziums_events_need_a_key(headrace):
    assert "primary key" in load_events(headrace, event("c", after={"id": 1}), run=headrace.fails)
