from concurrent.futures import ThreadPoolExecutor

from pcdet3d.training.run_folder import claim_folder


def test_runs_that_start_together_get_a_folder_each(tmp_path):
    (tmp_path / "version_9").mkdir()
    (tmp_path / "version_notes").touch()
    with ThreadPoolExecutor(8) as pool:
        folders = pool.map(lambda _: claim_folder(tmp_path, "version").name, range(40))
    assert sorted(folders) == [f"version_{number}" for number in range(10, 50)]
