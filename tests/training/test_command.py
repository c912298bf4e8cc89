import subprocess
import sys

import pytest
import torch
import yaml

from pcdet3d.cli import main
from pcdet3d.data.s3dis_readers import CLASSES
from pcdet3d.tasks import Segmentation


def load(path):
    return torch.load(path, weights_only=True)


def test_a_run_learns_and_leaves_its_results(workspace, trained):
    names = {file.name for file in trained.iterdir()}
    assert names == {"config.yaml", "metrics.csv", "last.ckpt", "best.ckpt"}
    scores = workspace.logged(trained, "val/miou")
    assert list(scores) == [19, 39, 59]
    assert scores[59] > 0.8
    assert load(trained / "best.ckpt")["global_step"] == max(scores, key=scores.get) + 1
    assert load(trained / "last.ckpt")["global_step"] == 60


def test_a_checkpoint_describes_itself(trained):
    checkpoint = load(trained / "best.ckpt")
    card = checkpoint["pcdet3d"]
    assert card["classes"] == list(CLASSES)
    assert card["preprocessing"] == {"cell_size": 0.04, "num_points": 200}
    task = Segmentation.load_from_checkpoint(trained / "best.ckpt", weights_only=True)
    assert task.card.network["nested"] is False
    torch.testing.assert_close(task.state_dict(), checkpoint["state_dict"])


@pytest.mark.parametrize(("command", "stage"), [("validate", "val"), ("test", "test")])
def test_scoring_repeats_the_runs_own_on_every_point(
    workspace, trained, tmp_path, capsys, command, stage
):
    run = workspace.run(command, tmp_path, "--ckpt_path", trained / "last.ckpt")
    for name in ("miou", "macc", "oa", "iou/wall"):
        (score,) = workspace.logged(run, f"{stage}/{name}").values()
        assert score == workspace.logged(trained, f"val/{name}")[59]
    assert (
        yaml.safe_load((run / "config.yaml").read_text())["data"]["init_args"]["num_points"] == 200
    )
    table = {row[0]: row[1:] for row in map(str.split, capsys.readouterr().out.splitlines()) if row}
    assert table["overall"][-1] == "1,800"
    assert table["sofa"][0] == "absent"


def test_a_saved_config_repeats_the_run_in_a_new_folder(workspace, tmp_path):
    first = workspace.run("fit", tmp_path, "--trainer.max_steps=2")
    before = {file.name: file.read_bytes() for file in first.iterdir()}
    assert main(["fit", "--config", str(first / "config.yaml"), "--data.num_workers=1"]) == 0
    assert {file.name: file.read_bytes() for file in first.iterdir()} == before
    again, once = (load(tmp_path / f"version_{n}/last.ckpt")["state_dict"] for n in (1, 0))
    torch.testing.assert_close(again, once, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("overrides", "steps"),
    [
        (["--trainer.max_steps=6"], 6),
        (["--trainer.max_steps=6", "--trainer.check_val_every_n_epoch=5"], 6),
        (["--trainer.max_epochs=2", "--trainer.check_val_every_n_epoch=5"], 8),
        (["--trainer.max_epochs=1", "--trainer.limit_train_batches=3"], 3),
        (["--trainer.max_epochs=1", "--trainer.val_check_interval=3"], 4),
        (["--trainer.max_time=00:00:00:01", "--data.steps_per_epoch=100000"], None),
    ],
)
def test_however_a_run_is_shortened_its_end_is_scored_and_saved(
    workspace, tmp_path, overrides, steps
):
    run = workspace.run("fit", tmp_path, *overrides)
    last_step = load(run / "last.ckpt")["global_step"]
    assert last_step == steps or steps is None
    assert max(workspace.logged(run, "val/miou")) == last_step - 1
    assert (run / "best.ckpt").exists()


def test_resuming_gives_the_weights_of_an_unbroken_run(workspace, tmp_path):
    unbroken = workspace.run("fit", tmp_path, "--trainer.max_epochs=4")
    half = workspace.run("fit", tmp_path, "--trainer.max_epochs=2")
    resume = ["--trainer.max_epochs=4", "--ckpt_path", half / "last.ckpt", "--data.num_workers=1"]
    arguments = workspace.arguments("fit", tmp_path, *resume)
    result = subprocess.run([sys.executable, "-m", "pcdet3d", *arguments], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    assert len(result.stderr.splitlines()) == 2, "only the rooms and the folder, and no warning"
    found, expected = (load(run / "last.ckpt") for run in (tmp_path / "version_2", unbroken))
    torch.testing.assert_close(found["state_dict"], expected["state_dict"], rtol=0, atol=0)


def test_a_process_without_a_room_changes_no_score(workspace, trained, tmp_path):
    overrides = ["--ckpt_path", trained / "last.ckpt", "--data.val_rooms", '["Area_1/*"]']
    alone = workspace.run("test", tmp_path, *overrides)
    arguments = workspace.arguments("test", tmp_path, *overrides, "--trainer.devices=2")
    result = subprocess.run([sys.executable, "-m", "pcdet3d", *arguments], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    assert result.stdout.count(b" 500\n") == 1
    assert max(tmp_path.iterdir()) == tmp_path / "version_1"
    assert workspace.logged(max(tmp_path.iterdir()), "test/oa") == workspace.logged(
        alone, "test/oa"
    )


def test_optimiser_schedule_and_ablations_are_settings(workspace, tmp_path):
    run = workspace.run(
        "fit",
        tmp_path,
        "--trainer.max_steps=3",
        "--model.block=randla",
        "--model.multi_loss=false",
        "--model.optimizer=AdamW",
        "--model.optimizer.weight_decay=0.25",
        "--model.lr_scheduler=ExponentialLR",
        "--model.lr_scheduler.gamma=0.5",
        "--model.lr_interval=step",
    )
    checkpoint = load(run / "last.ckpt")
    (group,) = checkpoint["optimizer_states"][0]["param_groups"]
    assert (group["weight_decay"], group["lr"]) == (0.25, 0.01 / 8)
    assert checkpoint["pcdet3d"]["network"]["block"] == "randla"


@pytest.mark.parametrize(
    ("command", "override", "message"),
    [
        ("fit", '--data.val_rooms=["Area_9/*"]', "'Area_9/*' matches none of the 6 rooms"),
        ("fit", "--trainer.max_epocs=1", "max_epocs"),
        ("fit", "--data.num_point=3", "'num_point' is not accepted"),
        ("fit", "--data.batch_size=0", "batch_size must be above 0"),
        ("fit", "--data.num_workers=-1", "num_workers must be 0 or more"),
        ("fit", "--model.neighbors=0", "neighbors must be at least 1"),
        ("fit", "--trainer.sync_batchnorm=true", "not supported"),
        ("fit", "--trainer.precision=bf16-true", "use bf16-mixed"),
        ("fit", "--trainer.max_time=10m", "DD:HH:MM:SS"),
        ("fit", "--config=mdnn_dmeo", "mdnn_demo, mdnn_folder, mdnn_s3dis"),
        ("fit", "--ckpt_path=last", "No such file or directory: 'last'"),
        ("test", "--seed_everything=0", "test needs trained weights"),
        ("crossval", "--folds=Area_9/*", "matches none"),
    ],
)
def test_a_mistake_gets_one_line_and_no_run(workspace, tmp_path, capfd, command, override, message):
    assert main(workspace.arguments(command, tmp_path, override)) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_a_reference_to_a_missing_key_is_named(workspace, tmp_path, capsys):
    (tmp_path / "more.yaml").write_text("trainer:\n  max_steps: ${steps}")
    assert main(workspace.arguments("fit", tmp_path, "--config", tmp_path / "more.yaml")) == 1
    assert "'steps' not found" in capsys.readouterr().err


def test_a_checkpoint_of_another_network_is_refused(workspace, trained, tmp_path, capsys):
    overrides = ["--ckpt_path", trained / "last.ckpt", "--model.nested=true"]
    assert main(workspace.arguments("test", tmp_path, *overrides)) == 1
    assert "the checkpoint has nested False, but this run has True" in capsys.readouterr().err


def test_without_s3dis_the_recipe_says_what_to_do(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["fit", "--config", "recipes/mdnn_s3dis.yaml"]) == 1
    message = capsys.readouterr().err
    for part in (str(tmp_path / "data/s3dis"), "stanford.edu", "--data.root", "mdnn_demo"):
        assert part in message


def test_the_demo_runs_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = ["--data.num_rooms=2", '--data.val_rooms=["room_000"]', "--data.cache_dir=cache"]
    assert main(["fit", "--config", "mdnn_demo", "--trainer.max_steps=1", *data]) == 0
    assert (tmp_path / "runs/mdnn_demo/version_0/best.ckpt").exists()
