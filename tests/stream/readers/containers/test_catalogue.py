from stream.readers.containers.arrays.catalogue import finder


def test_another_letter_case_finds_a_member_only_where_that_is_beyond_doubt():
    find = finder({"Lat": 1, "sst": 2, "SST": 3, "Sst": 4})
    assert [find(name) for name in ("Lat", "LAT", "sst", "SST", "sST", "lon")] == [1, 1, 2, 3, None, None]
