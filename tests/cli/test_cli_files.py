"""A file as people save it gives the clean file's result, or a message that names the cause."""

import csv
import datetime
import gzip
import io
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hornbeam as hb
from cli_helpers import (
    CLEAN,
    FRAME,
    LINES,
    TREE,
    fit,
    predict,
    run_in_folder,  # noqa: F401
    with_line,
)
from helpers import fingerprint
from hornbeam._cli import main


def as_workbook(sheets):
    """The least of an .xlsx file. Styles 1, 2 and 3 are a date, a time of day and a duration."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        if isinstance(value, datetime.datetime):
            return f'<c s="1"><v>{(value - datetime.datetime(1899, 12, 30)).days}</v></c>'
        if isinstance(value, datetime.timedelta):
            return f'<c s="{2 + bool(value.days)}"><v>{value / datetime.timedelta(1)}</v></c>'
        return "<c/>" if pd.isna(value) else f"<c><v>{value}</v></c>"

    def relations(kind, targets):
        kind = f"http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}"
        items = (
            f'<Relationship Id="r{k}" Type="{kind}" Target="{t}"/>' for k, t in enumerate(targets)
        )
        return f"<Relationships>{''.join(items)}</Relationships>"

    with zipfile.ZipFile(contents := io.BytesIO(), "w") as book:
        listed = "".join(f'<sheet name="{name}" r:id="r{k}"/>' for k, name in enumerate(sheets))
        styles = "".join(f'<xf numFmtId="{number}"/>' for number in (0, 14, 21, 46))
        paths = [f"worksheets/{k}.xml" for k in range(len(sheets))]
        book.writestr("_rels/.rels", relations("officeDocument", ["xl/workbook.xml"]))
        book.writestr("xl/_rels/workbook.xml.rels", relations("worksheet", paths))
        book.writestr("xl/workbook.xml", f"<workbook><sheets>{listed}</sheets></workbook>")
        book.writestr("xl/styles.xml", f"<styleSheet><cellXfs>{styles}</cellXfs></styleSheet>")
        for path, rows in zip(paths, sheets.values(), strict=True):
            text = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(f"xl/{path}", f"<worksheet><sheetData>{text}</sheetData></worksheet>")
    return contents.getvalue()


SAME = {
    "clean": CLEAN,
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaces": CLEAN.replace(",", " , "),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": '"Orders, late or not\n\nlate,,,,\n' + CLEAN,
    "blank rows": with_line(7, "\n,,,,\n  \n") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "an index": FRAME.to_csv(),
    "an index saved twice": FRAME.rename_axis("Unnamed: 0").to_csv(),
    "an index that was reset": FRAME.reset_index().to_csv(index=False),
    "a named index in parquet": FRAME.set_axis(pd.Index(range(90), name="id") ** 2).to_parquet(),
    "spaces before quotes": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "workbook": as_workbook({"Orders": [["Late orders"], [], list(FRAME), *FRAME.to_numpy()]}),
    "a last row of quotes": CLEAN + '""\n',
    "capital target": CLEAN.replace("late", "LATE"),
    "no target": with_line(3, "1,2,x,2024-01-01,\n"),
    "parquet": FRAME.to_parquet(),
    **{
        f"{word} for missing values": FRAME.to_csv(index=False, na_rep=word)
        for word in ("?", "NA", "n/a")
    },
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_saved_gives_the_frames_model_and_predictions(run, form):
    expected = hb.DecisionTreeClassifier(random_state=0).fit(FRAME.iloc[:, :-1], FRAME["late"])
    model, account = fit(run, SAME[form])
    assert fingerprint(model) == fingerprint(expected)
    assert model.export_rules() == expected.export_rules()
    assert account["rows"] == 90
    printed = run(SAME[form], "predict", "model", "data").splitlines()
    assert printed[-80:] == FRAME["late"].tolist()[-80:]


def test_every_line_and_column_is_accounted_for(run):
    account = fit(run, "Title\n" + with_line(3, "\n1,2,x,2024-01-01,?\n"), "--drop", "day")[1]
    assert account["skipped_lines"] == {
        "above the header": [1],
        "blank": [4],
        "without a target": [5],
    }
    assert account["columns"] == {
        "size": {"role": "feature", "read_as": "numbers", "missing": 0},
        "count": {"role": "feature", "read_as": "whole numbers", "missing": 10},
        "town": {"role": "feature", "read_as": "3 categories", "missing": 0},
        "day": {"role": "left out"},
        "late": {"role": "target", "read_as": "2 categories, as classes", "missing": 0},
    }


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (with_line(9, "1,2,x,2024-01-01,no,extra\n"), "line 9 has 6 cell"),
        (with_line(3, '1,2,"two\nlines",2024-01-01,no\n1,2\n'), "line 5 has 2 cell"),
        (CLEAN + "\nSource: a survey\n", "line 93 has 1 cell.*footer"),
        (CLEAN + "Total,9,,,\n", "line 92 looks like a footer"),
        (CLEAN + ",9,Total (90 rows),,\n", "line 92 looks like a footer"),
        ("mass,late\n0.5 kg,no\n1.5 kg,yes\n", "line 2: '0.5 kg'"),
        ("t,late\n2024-01-01T10:00+01:00,no\n2024-01-01T10:00,yes\n", "line 3.*time zone"),
        (with_line(50, LINES[0]), "repeated on line 50"),
        (with_line(4, '1,2,"x,2024-01-01,no\n'), "line 4.*quotes"),
        (with_line(6, "1.5,many,x,2024-01-01,no\n"), "'count', line 6: 'many'.*--nominal"),
        (with_line(6, "1.5,2,x,31/01/2024,no\n"), "'day', line 6: '31/01/2024' is not a date"),
        (with_line(80, "1.5,2,x,2024-01-01,Yes\n"), "line 80: 'Yes' may be the class 'yes'"),
        ("price,late\n$5,no\n$7.50,yes\n", r"'price', line 2: '\$5'"),
        ("price;late\n1,234;no\n5;yes\n", "line 2: '1,234'.*--decimal"),
        ("price;late\n1.234;no\n5;yes\n", "line 2: '1.234'.*--decimal"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (CLEAN.replace("late", "tardy"), "no column 'late'.*'tardy'"),
        (CLEAN.replace("count", "size"), "'size' more than once"),
        (with_line(4, '1,2,x,2024-01-01,"no\n'), "line 4.*quotes"),
        (with_line(4, '1,2,"x,2024-01-01,no\n1,2,"y,2024-01-01,no\n'), "line 4.*quotes"),
        (gzip.compress(CLEAN.encode()), r"must end in \.gz"),
        (b"PK\x03\x04 and no more", "not a readable workbook"),
        (CLEAN + '1, 2, "x, y", 2024-01-01, no, 3\n', "line 92 has 6 cell"),
        (LINES[0], "no rows"),
        (LINES[0].strip(), "no rows"),
        ("", "no column 'late'"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_is_wrong_or_ambiguous_is_named_in_one_line(run, contents, message):
    with pytest.raises(SystemExit, match=f"^hornbeam: .*{message}") as caught:
        fit(run, contents)
    assert "\n" not in caught.value.code


def test_another_encoding(run):
    assert (
        "Köln" in fit(run, CLEAN.encode("cp1252"), "--encoding", "cp1252")[0]._schema[2].categories
    )


@pytest.mark.parametrize("suffix", ["gz", "bz2", "lz4", "zst"])
def test_a_compressed_file(run, suffix):
    expected = fingerprint(fit(run, CLEAN)[0])
    with pa.output_stream(f"data.csv.{suffix}") as file:
        file.write(CLEAN.encode("utf-16"))
    assert Path(f"data.csv.{suffix}").stat().st_size < 2 * len(CLEAN)
    run(
        "",
        "fit",
        f"data.csv.{suffix}",
        "--target",
        "late",
        *TREE,
        "--encoding",
        "UTF16",
        "-o",
        "new",
    )
    assert fingerprint(hb.load("new")) == expected


@pytest.mark.parametrize("form", ["title", "parquet", "workbook"])
def test_standard_input(run, monkeypatch, form):
    fit(run, SAME[form])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("data").read_bytes())))
    assert run("", "predict", "model", "-", "-o", "-").split()[1:] == FRAME["late"].tolist()


def test_a_workbooks_sheets_and_types(run):
    hour = datetime.timedelta(hours=1)
    rows = [
        ["x", "typed", "at", "late"],
        [1.234, "0,5", 9 * hour, "a\nb"],
        [1.236, "0,5", 9 * hour, "c"],
    ]
    laps = [["took", "late"], [9 * hour, "a"], [], [27 * hour, "b"]]
    book = as_workbook({"First": rows, "Laps": laps, "Bad": [*rows, ["many", "1", hour, "c"]]})
    model, account = fit(run, book)
    assert model.tree_.threshold[0] == pytest.approx(1.235)
    assert account["columns"]["at"]["read_as"] == "times"
    assert fit(run, book, "--sheet", "Laps")[1]["skipped_lines"] == {"blank": [3]}
    assert predict(run, "took\n17:59\n18:01\n") == ["a", "b"]
    with pytest.raises(SystemExit, match="'x', row 4: 'many'"):
        fit(run, book, "--sheet", "Bad")
    with pytest.raises(SystemExit, match=r"no column 'took'.*'Laps'.*--sheet"):
        predict(run, book)
    with pytest.raises(SystemExit, match=r"no sheet 'Other'.*'First', 'Laps'"):
        fit(run, book, "--sheet", "Other")


@pytest.mark.parametrize("model", ["DecisionTreeClassifier", "LogisticRegression"])
def test_serial_numbers_are_dates_only_in_cells_with_a_date_format(run, model):
    def book(*days):
        return as_workbook({"Only": [["day", "late"], *zip(days, "ab", strict=True)]})

    dates = book(datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 9))
    assert fit(run, dates, "--model", model)[1]["columns"]["day"]["read_as"] == "dates"
    assert predict(run, "day\n2024-01-02\n2024-01-08\n") == ["a", "b"]
    for serials in book(45292, 45300), "day\n45292.5\n", "day\n2024-01-02\n45292\n":
        with pytest.raises(SystemExit, match=r"'45292(\.5)?' is a number, not a date"):
            predict(run, serials)
    with pytest.raises(SystemExit, match="held dates in fit"):
        predict(run, pd.DataFrame({"day": [45292]}).to_parquet())
    fit(run, book(45292, 45300), "--model", model)
    with pytest.raises(SystemExit, match="'2024-01-01' is not a plain number"):
        predict(run, dates)


@pytest.mark.parametrize(("name", "warns"), [("order date", True), ("salary", False)])
def test_numbers_that_may_be_serial_dates_are_pointed_out(run, capsys, name, warns):
    Path("data").write_bytes(as_workbook({"Only": [[name, "late"], [45292, "a"], [45300.5, "b"]]}))
    main(["fit", "data", "--target", "late", *TREE, "-o", "model"])
    assert ("date format" in " ".join(capsys.readouterr().err.split())) == warns


def test_a_workbooks_numbers_stay_numbers_beside_text_with_decimal_commas(run):
    def threshold(low, high, *options):
        rows = [["x", "z", "late"], [low, "0,5", "a"], [high, "0,5", "b"]]
        return fit(run, as_workbook({"Only": rows}), *options)[0].tree_.threshold[0]

    assert threshold("1.234", "1.236") == 1235
    assert threshold(1.234, 1.236, "--decimal", ",") == pytest.approx(1.235)


@pytest.mark.parametrize("cell", ['"a"', '"b,c"', '"b,no\n1.5,c"', '5" disk'])
def test_the_first_quote_may_come_late(run, cell):
    rows = "x,note,late\n" + "0.5,a,no\n" * 200 + f"1.5,{cell},yes\n"
    model, account = fit(run, rows)
    assert account["rows"] == 201
    assert set(model._schema[1].categories) == {"a", cell.strip('"')}


def test_a_cell_longer_than_a_block(run):
    rows = "x,note,late\n" + "1,a,no\n" * 200 + f"2,{'a' * 3_000_000},yes\n"
    assert fit(run, rows)[1]["rows"] == 201
    assert predict(run, rows)[-2:] == ["no", "yes"]


def test_failed_attempts_to_parse_never_hang():
    """The long cell fails every quick attempt. Whether one hangs is a race, so there are many."""
    script = r"""
import pyarrow as pa
from hornbeam._cli.delimited import read_delimited
rows = pa.py_buffer(b"x,note\n" + b"0.5,a\n" * 200 + b"2," + b"a" * 600_000)
print({len(read_delimited(rows, {}, 2, False).lines) for _ in range(200)})
"""
    assert subprocess.check_output([sys.executable, "-c", script], timeout=60).strip() == b"{201}"


@pytest.mark.parametrize("seed", range(4))
def test_lines_are_counted_across_blocks(run, seed):
    rng, end = np.random.default_rng(seed), ["\n", "\r\n"][seed % 2]
    kept = f"1,{'a' * 300},no"
    forms = [kept, "", " ", ",,", ",", "2,b,", *['2,"b\nc",yes'] * (seed > 1)]
    rows = rng.choice(np.array(forms, object), 40_000).tolist()
    starts = (3 + np.cumsum([0] + [1 + row.count("\n") for row in rows])).tolist()

    def lines_of(*wanted):
        return [line for line, row in zip(starts, rows, strict=False) if row in wanted]

    text = end.join(["Title", "x,note,late", *rows, ""])
    account = fit(run, text)[1]
    assert account["skipped_lines"]["blank"] == lines_of(*forms[1:5])
    assert account["skipped_lines"]["without a target"] == lines_of(forms[5])
    assert account["rows_that_span_lines"] == lines_of(*forms[6:])
    for stray, message in (("one,b,no", ": 'one'"), ("1,b", " has 2 cell"), ("\udcff,b,no", None)):
        with pytest.raises(
            SystemExit, match=f"line {starts[-1]}{message}" if message else "--encoding"
        ):
            fit(run, (text + stray).encode(errors="surrogateescape"))
