"""A folder of recordings, kept within a size."""

import os
from datetime import UTC, datetime

import pytest

from jobserver.recording._writer import BLOCK, Folder, OverLimit, file_name

A, B, C, D = (file_name(title, datetime(2026, 1, 1, tzinfo=UTC)) for title in "abcd")


def test_past_the_limit_the_oldest_go_finished_ones_first_and_other_files_stay(tmp_path):
    for age, name in enumerate([A, B, "keep.rec"]):
        (tmp_path / name).write_bytes(b"x")
        os.utime(tmp_path / name, (0, 1000 - age))
    folder = Folder(tmp_path, 3 * BLOCK)
    folder.append(C, b"x", is_new=True)
    folder.append(D, b"x", is_new=True)
    assert set(os.listdir(tmp_path)) == {A, C, D, "keep.rec"}
    folder.finish(D)
    folder.append(C, bytes(2 * BLOCK), is_new=False)
    assert set(os.listdir(tmp_path)) == {C, "keep.rec"}
    with pytest.raises(OverLimit, match="it alone"):
        folder.append(C, bytes(BLOCK), is_new=False)
    folder.append(B, b"x", is_new=True)
    with pytest.raises(OverLimit, match="was removed"):
        folder.append(C, b"x", is_new=False)
    assert set(os.listdir(tmp_path)) == {B, "keep.rec"}


def test_the_longest_name_fits_a_file_and_a_removed_file_is_not_begun_anew(tmp_path):
    folder, name = Folder(tmp_path, 2**20), file_name(f"{'종' * 32}-{'하' * 64}", datetime.now(UTC))
    folder.append(name, b"x", is_new=True)
    (tmp_path / name).unlink()
    with pytest.raises(FileNotFoundError):
        folder.append(name, b"x", is_new=False)
    assert os.listdir(tmp_path) == []
