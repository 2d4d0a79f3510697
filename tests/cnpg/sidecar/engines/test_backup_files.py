"""What a backup has lost, from made-up listings."""

import pytest

from podgraft.cnpg.sidecar.engines.backup_files import missing_in_barman, missing_in_walg


@pytest.mark.parametrize(
    ("names", "missing"),
    [
        ("backup.info data.tar.lz4 data_0001.tar.lz4 16384.tar", ""),
        ("backup.info data_0001.tar 16384.tar", "data.tar"),
        ("data.tar data_0002.tar 16384.tar", "data_0001.tar"),
        ("data.tar 163840.tar", "16384.tar"),
    ],
)
def test_barman_needs_every_part_of_the_data_and_of_each_tablespace(names, missing):
    assert missing_in_barman(names.split(), [16384]) == missing


@pytest.mark.parametrize(
    ("sizes", "missing"),
    [
        ({"pg_control.tar.lz4": 10, "part_001.tar.lz4": 40, "part_003.tar.lz4": 50}, ""),
        ({"pg_control.tar.lz4": 10, "part_001.tar.lz4": 40}, "50 bytes of tar_partitions"),
        ({"part_001.tar.lz4": 100}, "pg_control.tar"),
    ],
)
def test_wal_g_needs_as_many_bytes_as_it_recorded(sizes, missing):
    listed = {f"tar_partitions/{name}": size for name, size in sizes.items()}

    assert missing_in_walg(listed | {"files_metadata.json": 900}, 100) == missing
