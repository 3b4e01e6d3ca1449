import pytest

from mmsod.utils.parallel import map_in_threads, read_cpu_quota


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({}, None),
    ],
)
def test_cpu_quota_is_read_from_cgroups(files, cores, tmp_path):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert read_cpu_quota(tmp_path) == cores


def test_large_items_are_never_in_flight_together():
    fractions, started = [0.1, 0.9, 0.6, 2, 0.1, 0.1], []
    results = map_in_threads(lambda index: started.append(index) or index, range(6), 4, fractions.__getitem__)
    for done in results:
        in_flight = [fractions[index] for index in started if index >= done]
        assert len(in_flight) == 1 or sum(in_flight) <= 1
    assert sorted(started) == list(range(6))
