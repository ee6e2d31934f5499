import csv
import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream
from kernelcore.errors import DataError
from stream.formats.tables import parse_table
from tests.stream.granules import write_points
from thinning.observations import rejections

CLEAN = "u,y,site\n1.5,-2,a\n2.25,3e2,b\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        gzip.compress(CLEAN.encode(), mtime=0),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", "\N{NO-BREAK SPACE}"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace("site\n", "site\n:--,--:,===\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("u,y", "U, Y "),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace("site\n", "site\n(V),(m),\n"),
        "Run 7,,\nsaved 2024-01-05\n\n" + CLEAN,
        "sep=,\n" + CLEAN,
        CLEAN.replace(",", " ").replace("a\n", "a\n# pause\n") + "# end",
        "# made by hand\n# " + CLEAN.replace("a\n", "a\n# pause, 5, 6, 7\n"),
        '"u","y","site"\n"1,5","-2","a"\n"2,25","300","b"\n',
        b"Temp\xe9rature\n" + CLEAN.encode(),
    ],
)
def test_tables_as_people_save_them(saved, text):
    table = stream.read_table(saved(text))
    assert [name.lower() for name in table.names] == ["u", "y", "site"]
    assert (table.numbers("u").tolist(), table.numbers("y").tolist()) == ([1.5, 2.25], [-2, 300])
    assert (table.text("site").tolist(), table.is_numeric("site")) == (["a", "b"], False)


@given(
    st.lists(st.tuples(*[st.floats(-1e9, 1e9, allow_subnormal=False)] * 3), min_size=1, max_size=30),
    st.sampled_from([",", ";", "\t", " "]),
    st.booleans(),
)
def test_any_numbers_come_back(rows, separator, header):
    lines = [separator.join("abc")] * header + [separator.join(map(repr, row)) for row in rows]
    table = parse_table("\n".join(lines).encode())
    assert table.names == (list("abc") if header else ["column1", "column2", "column3"])
    np.testing.assert_allclose(
        np.transpose([table.numbers(name) for name in table.names]), rows, rtol=1e-12, atol=1e-15
    )


@pytest.mark.parametrize("cell", ['"a;b"', "a;b", "a|b"])
def test_another_separator_within_cells(saved, cell):
    assert stream.read_table(saved("u,y,site\n" + f"1,2,{cell}\n" * 4)).names == ["u", "y", "site"]


def test_a_row_of_missing_values_keeps_its_place(saved):
    table = stream.read_table(saved("u,y\n1,2\nNaN,#N/A\n\n3,\n"))
    np.testing.assert_equal(table.numbers("y"), [2, np.nan, np.nan])
    with pytest.raises(DataError, match="row 3, column 'y': the value is missing"):
        table.numbers("y", allow_missing=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\nu,y\n1,2\n\n3,4o\n5,6\n", "row 5, column 'y': '4o' is not a number"),
        ("u,y\nbad,2\n3,#DIV/0!\n5,6\n7,8\n", "row 3, column 'y': '#DIV/0!' is not a number"),
        ("u,y\n" + "1,2\n" * 300_000 + "3,x\n", "row 300002, column 'y'"),
        ('u,y\n1,"1,234"\n2,"5,678"\n', "'1,234' is not a number"),
        ("u;y\n1,5;2,5\n2,5;1.234\n", "'1.234' is not a number"),
        ("u,y\n1,2\n3,4\n5,6,7\n8,9\n1,2\n", "row 4 has 3 cells, not 2"),
        ("u y z\n1 2 3\n4 6\n7 8 9\n", "row 3 has 2 cells, not 3"),
        ('u,y\n1,2\n3,"4\n', "never closed"),
        ("u y\n1 5 6\n2 7 8\n", "2 names for 3 columns"),
        ("y,y\n1,2\n", "2 columns are named 'y'"),
        ("u,v\n1,2\n", "no column 'y'; the columns are u, v"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_is_named_by_row_and_column(saved, text, message):
    with pytest.raises(DataError, match=f"table.csv: .*{message}"):
        stream.read_table(saved(text)).numbers("y")


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("time", "2024-02-13T03:04:00Z", {}),
        ("obs_time", "2024-02-13T03:04", {}),
        ("Time", "2024-02-13 05:04+02:00", {}),
        ("datetime", "2024/02/13 03:04 UTC", {}),
        ("time", "13/02/2024 03:04", {}),
        ("time", "2/13/2024 3:04 AM", {}),
        ("time", "13 Feb 2024 03:04", {}),
        ("Date,Time", "13.02.2024,03:04", {}),
        ("date,time", "20240213,03:04", {}),
        ("year,month,day,hour,minute", "2024,2,13,3,4", {}),
        ("time (seconds since 1970-01-01)", "1707793440", {}),
        ("d,hm", "2024044,304", {"time": "d,hm", "time_format": "%Y%j %H%M"}),
    ],
)
def test_spellings_of_a_time(saved, header, cells, options):
    read = stream.read(saved(f"{header},Latitude,LON,sst (K)\n{cells},1,2,290\n"), **options)
    assert read["time"].values[0] == np.datetime64("2024-02-13T03:04")
    assert read["sst"].attrs["units"] == "K"


def test_a_date_that_reads_both_ways_needs_its_format(saved):
    path = saved("time,lat,lon,x\n01/02/2024,1,2,3\n,1,2,3\n")
    with pytest.raises(DataError, match=r"row 2, column 'time': '01/02/2024' .* --time-format"):
        stream.read(path)
    read = stream.read(path, time_format="%d/%m/%Y")
    assert (read["time"].values[0], rejections(read)) == (np.datetime64("2024-02-01"), {"time": 1})


def test_a_usual_fill_value_is_not_taken_for_a_measurement(saved):
    path = saved("lat,lon,x\n1,2,3\n2,3,-9999\n")
    assert "-9999" in stream.read(path).attrs["input_notes"]
    assert [stream.read(path, fill=fill).sizes["obs"] for fill in (-9999, "none")] == [1, 2]


def test_a_fill_value_of_zero_spares_positions_and_flags(saved):
    path = saved("lat,lon,x,flag\n0,0,3,0\n1,1,0,0\n")
    assert stream.read(path, variables="x", fill=0, reject="flag > 0")["x"].values.tolist() == [3]


def test_a_header_alone_is_an_empty_granule(saved):
    assert stream.read(saved("time,lat,lon,x\n")).sizes["obs"] == 0


def test_rules_on_text(saved):
    assert stream.read(saved("lat,lon,x,kind\n1,2,3,IR\n2,3,4,VIS\n"), reject="kind == IR")["x"].values.tolist() == [4]


def stations(ids):
    return "time,lat,lon,x,id\n" + "".join(f"2024-01-13,{n / 1e4},2,3,{each}\n" for n, each in enumerate(ids))


@pytest.mark.parametrize("format", ["cf", "ioda", "csv"])
@pytest.mark.parametrize("role", ["carry", "categories"])
@pytest.mark.parametrize(
    "ids",
    [
        ["00123", "123", "72201"],
        ["00123", "", "72201"],
        ["9007199254740993", "9007199254740992", "1"],
        ["9007199254740993", "", "1"],
        ["123456789012345678901234567890", "2", "1"],
        ["41001", "PBXK", "41002"],
        ["TRUE", "FALSE", "TRUE"],
    ],
    ids="-".join,
)
def test_codes_reach_the_output_as_written(saved, tmp_path, ids, role, format):
    stream.write(stream.read(saved(stations(ids)), error=1, **{role: "id"}), tmp_path / "out", format=format)
    assert (
        stream.read(tmp_path / "out", variables="x", carry=() if format == "ioda" else "id")["id"].values.tolist()
        == ids
    )


def test_a_code_far_down_a_long_table(saved):
    ids = ["72201"] * 300_000 + ["00123", "A7"]
    assert stream.read(saved(stations(ids)), carry="id")["id"].values[-3:].tolist() == ids[-3:]


def test_a_code_keeps_its_row_and_still_counts_as_a_number_in_a_rule(saved):
    text = stations(["007", "010", "011"]).replace("007\n", "007\n\n# pause\n")
    assert stream.read(saved(text), carry="id", reject="id == 10")["id"].values.tolist() == ["007", "011"]


@pytest.mark.parametrize(("ids", "kind"), [(["0", "-12", "300"], "i"), (["05", "7.5", "1e20"], "f")])
def test_carried_numbers_stay_numbers(saved, ids, kind):
    carried = stream.read(saved(stations(ids)), carry="id")["id"].values
    assert (carried.dtype.kind, carried.tolist()) == (kind, list(map(float, ids)))


def test_words_for_true_and_false_are_alike_only_in_a_column_of_switches(saved):
    kept = stream.read(saved(stations(["no", "off", "NO", "FR"])), carry="id", reject="id == NO")
    assert kept["id"].values.tolist() == ["no", "off", "FR"]


@pytest.mark.parametrize("rows", [2, 600])
def test_true_and_false_keep_their_spelling_in_a_table_of_any_length(saved, rows):
    assert set(stream.read(saved(stations(["true", "false"] * rows)), carry="id")["id"].values) == {"true", "false"}


@pytest.mark.parametrize(
    ("body", "rows"), [("1,1,1\n2,2,2\n", 2), ("1,1,1,4\n" * 2**17 + "\n", 2**17)], ids=["all", "a blank one"]
)
def test_a_carried_column_that_the_last_rows_lack(saved, body, rows):
    assert stream.read(saved("lat,lon,x,id\n" + body), variables="x", carry="id")["id"].size == rows


def test_integers_beside_a_gap_keep_their_digits(saved, tmp_path):
    ids = ["300234063", "", "7"]
    observations = stream.read(saved(stations(ids)), carry="id", error=1)
    stream.write(observations, tmp_path / "out.csv")
    assert [row["id"] for row in csv.DictReader((tmp_path / "out.csv").read_text().splitlines())] == ids
    stream.write(observations, tmp_path / "out.nc", format="ioda")
    np.testing.assert_equal(stream.read(tmp_path / "out.nc")["id"].values, [300234063, np.nan, 7])
    long = write_points(tmp_path / "in.nc", 2, x=[1.0, 2], id=([2**53 + 1, -1], {"_FillValue": -1}))
    assert stream.read(long, carry="id")["id"].values.tolist() == ["9007199254740993", ""]


@pytest.mark.parametrize(
    "text",
    [
        "y\n1\n2\n\n4\n",
        'y\n1\n2\n""\n4\n',
        "y\r\n1\r\n2\r\n \r\n4\r\n\r\n\r\n",
        "y,\n1,\n2,\n,\n4,\n",
        "1\n2\n\n4",
        "y\n\n1\n# pause\n2\n\n4\n# end\n",
        "# start\ry\r1\r# pause\r2\r\r4\r",
    ],
)
def test_an_empty_cell_of_a_lone_column_is_a_gap(saved, text):
    table = stream.read_table(saved(text))
    np.testing.assert_equal([table.numbers(name) for name in table.names], [[1, 2, np.nan, 4]])


@pytest.mark.parametrize("end", ["\n\n", "\r\r\n"])
def test_a_double_spaced_column_has_no_gaps(saved, end):
    assert stream.read_table(saved(end.join("y1234") + end)).numbers("y").tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("copies", [1, 30])
@pytest.mark.parametrize("words", ["True False True", "TRUE FALSE NA", "true false 1", "Yes no NA", "ON OFF ON"])
def test_a_switch_is_one_and_zero(saved, words, copies):
    table = stream.read_table(saved("y,valve\n" + "".join(f"2.5,{word}\n" for word in words.split() * copies)))
    assert (table.is_switch("valve"), table.is_switch("y")) == (True, False)
    np.testing.assert_equal(table.numbers("valve"), [1, 0, np.nan if "NA" in words else 1] * copies)


@pytest.mark.parametrize(("cells", "bad"), [("True False Ture", "Ture"), ("1.5 2.5 off", "off")])
def test_a_stray_word_is_no_switch(saved, cells, bad):
    with pytest.raises(DataError, match=f"row 4, column 'u': '{bad}' is not a number"):
        stream.read_table(saved("y,u\n" + "".join(f"2,{cell}\n" for cell in cells.split()))).numbers("u")


@pytest.mark.parametrize("rule", ["id == TRUE", "id == True", "id == 1", "id != 0"])
def test_a_rule_on_a_switch(saved, rule):
    read = stream.read(saved(stations(["TRUE", "FALSE", "TRUE"])), reject=rule)
    assert read["source_index"].values.tolist() == [1]


def test_a_rule_finds_a_number_among_words(saved):
    assert stream.read(saved(stations(["A", "007", "B"])), reject="id == 007")["source_index"].values.tolist() == [0, 2]


def test_a_third_state_makes_a_column_text(saved):
    assert not stream.read_table(saved("y,mode\n" + "1,on\n2,off\n" * 200 + "3,auto\n")).is_switch("mode")


@pytest.mark.parametrize(
    "text", ["y\nNaN\n1\n2\n", "y\n#N/A\n1\n2\n", "y,u\nNA,NA\n1,1\n2,2\n", "y,u\n#N/A,0\n1,1\n2,2\n"]
)
def test_a_missing_first_value_is_neither_a_name_nor_a_comment(saved, text):
    np.testing.assert_equal(stream.read_table(saved(text)).numbers("y"), [np.nan, 1, 2])


@pytest.mark.parametrize("text", ["y\n#DIV/0!\n1\n2\n", "y,u\n#DIV/0!,0\n1,1\n2,2\n"])
def test_a_spreadsheet_error_in_the_first_cell_is_named(saved, text):
    with pytest.raises(DataError, match="row 2, column 'y': '#DIV/0!' is not a number"):
        stream.read_table(saved(text)).numbers("y")


def test_a_comment_may_be_in_capitals(saved):
    assert stream.read_table(saved("#LAT LON\n1 2\n#PAUSE\n3 4\n5 6\n")).numbers("lat").tolist() == [1, 3, 5]


@pytest.mark.parametrize(
    "heading", ['sst[unit="degC"]', '"sst[unit=""degC""]"', "sst[units='degC']", "sst [degC]", "sst (degC)"]
)
def test_units_in_a_heading(saved, heading):
    path = saved(f'latitude[unit="degrees_north"],longitude[unit="degrees_west"],{heading}\n1,2,20.5\n')
    read = stream.read(path)
    assert (read["sst"].attrs["units"], read["lon"].item()) == ("degC", -2)
    assert stream.read_table(path).numbers("sst").tolist() == [20.5]


@pytest.mark.parametrize("padding", ["", ",,,,"], ids=["as logged", "through a spreadsheet"])
@pytest.mark.parametrize(
    "station", ['"TOA5","4711","CR1000","4711","Std.32","CPU:rig.CR1","1","Table1"', "Rig,north,mast,CR300,,,,"]
)
@pytest.mark.parametrize("units", ["V,Deg C", "Volts,W/m^2", "kPa,furlongs"])
@pytest.mark.parametrize("processing", [",,Smp,Avg", ",,,"])
def test_a_logger_file_with_four_header_rows(saved, station, units, processing, padding):
    rows = ["TIMESTAMP,RECORD,u,y", f"TS,RN,{units}", processing, '"2024-01-13 00:00",0,1.5,"NAN"', "2024-01-14,1,2,3"]
    table = stream.read_table(saved(station + "\n" + "".join(row + padding + "\n" for row in rows)))
    assert (table.names, [table.units("u"), table.units("y")]) == (["TIMESTAMP", "RECORD", "u", "y"], units.split(","))
    np.testing.assert_equal([table.numbers("u"), table.numbers("y")], [[1.5, 2], [np.nan, 3]])


def test_names_that_look_like_units_stay_names_below_a_title(saved):
    assert stream.read_table(saved("Test of the rig on Monday\nt V A\ns V A\n1 2 3\n")).names == ["t", "V", "A"]


BUOYS = "#LAT LON YYYY MM DD hh mm WSPD\n#deg deg yr mo day hr mn m/s\n"


@pytest.mark.parametrize("speeds", [["7.5", "MM", "8"], ["MM", "MM", "MM", "7.5", "8"]])
def test_a_word_for_missing_though_it_also_heads_the_month(saved, tmp_path, speeds):
    path = saved(BUOYS + "".join(f"1 {n} 2024 01 13 03 10 {speed}\n" for n, speed in enumerate(speeds)))
    (tmp_path / "buoys.toml").write_text('fill = "MM"')
    for options in ({"fill": "MM"}, {"product": tmp_path / "buoys.toml"}):
        read = stream.read(path, **options)
        assert (read["WSPD"].values.tolist(), read["WSPD"].attrs["units"]) == ([7.5, 8], "m/s")
        assert (read["time"].values[0], rejections(read)) == (
            np.datetime64("2024-01-13T03:10"),
            {"missing": speeds.count("MM")},
        )


def test_a_word_among_numbers_names_the_option(saved):
    with pytest.raises(DataError, match="row 3, column 'x': 'MM' is not a number; give --fill MM"):
        stream.read(saved("lat,lon,x\n1,1,7\n2,2,MM\n3,3,8\n"))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        ("1.5|101,000.5 2.5|998.25", [101000.5, 998.25]),
        ("1|1,013 2|1,013.5", [1013, 1013.5]),
        ("1|1,013 2|-1,234,567", [1013, -1234567]),
        ("1.5|1,013 2.5|998", [1013, 998]),
        ("1,5|1.013 2,5|998", [1013, 998]),
        ("1|1.013,5 2|1.013", [1013.5, 1013]),
        ("1|1.234.567 2|1.013", [1234567, 1013]),
        ("1|1\N{NO-BREAK SPACE}013,5 2|1\N{NARROW NO-BREAK SPACE}013", [1013.5, 1013]),
        ("1|1'013.5 2|1,01,300.5", [1013.5, 101300.5]),
        ("1.5|1.013 2.5|998", [1.013, 998]),
        ("1,5|1,013 2,5|998", [1.013, 998]),
    ],
)
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_thousands_that_can_be_read_in_one_way(saved, cells, numbers, separator):
    rows = [separator.join(f'"{cell}"' for cell in row.split("|")) for row in ["u|y", *cells.split(" ")]]
    assert stream.read_table(saved("\n".join(rows))).numbers("y").tolist() == numbers


@pytest.mark.parametrize("cells", [["1.5", "1,013"], ["1,013.5", "1,01.5"]])
def test_thousands_that_may_be_a_slip(saved, cells):
    with pytest.raises(DataError, match=f"row 3, column 'y': '{cells[1]}' is not a number"):
        stream.read_table(saved("u,y\n" + "".join(f'0.5,"{cell}"\n' for cell in cells))).numbers("y")


@pytest.mark.parametrize("text", [CLEAN + "Total,298,\n,,\n", CLEAN + '"Average:",149,\n', f"```csv\n{CLEAN}```\n"])
def test_what_follows_the_data_is_no_row(saved, text):
    assert stream.read_table(saved(text)).numbers("y").tolist() == [-2, 300]


def test_a_label_that_says_mean_is_no_footer(saved):
    assert len(stream.read_table(saved("kind,y\nmean,1\npeak,2\nmean,3\n"))) == 3


def test_accents_are_alike_however_they_are_stored(saved):
    assert stream.read_table(saved("y,re\u0301gion\n1,I\u0302le\n")).text("r\u00e9gion").tolist() == ["\u00cele"]


def test_a_logger_file_that_has_no_data_yet(saved):
    table = stream.read_table(saved('"TOA5","1"\nTIMESTAMP,RECORD,u\nTS,RN,V\n,,Smp\n'))
    assert (table.names, table.units("u"), len(table)) == (["TIMESTAMP", "RECORD", "u"], "V", 0)


def test_a_decimal_comma_that_first_shows_far_down(saved):
    assert stream.read_table(saved("u;y\n" + "1;2\n" * 500 + "1;3,25\n")).numbers("y")[-1] == 3.25


@pytest.mark.parametrize(("separator", "form"), [(",", "{:.2f}"), ("  ", "{:.3e}"), (";", "2024-01-01T00:00:{:02.0f}")])
def test_a_table_cut_within_its_last_cell_is_refused(separator, form):
    rows = [f"{row}{separator}{form.format(row / 3)}" for row in range(150)]
    whole = "\n".join([f"n{separator}x", *rows]).encode()
    assert len(parse_table(whole)) == len(parse_table(whole[:-1] + b"\n")) == 150
    for lost in range(1, len(form.format(49))):
        with pytest.raises(DataError, match="cut short: the last cell"):
            parse_table(whole[:-lost])


def test_a_short_last_cell_is_whole_in_a_column_of_no_one_form():
    text = "n,x\n" + "\n".join(f"{row},{row / 4:g}" for row in range(201))
    assert parse_table(text.encode()).numbers("x")[-1] == 50
