"""Runs that would otherwise mislead without a word."""

import subprocess
import sys

import pytest
import torch
import yaml

from pcdet3d.cli import main


def config_of(run):
    return yaml.safe_load((run / "config.yaml").read_text())


def test_a_checkpoint_is_scored_on_its_own_held_out_rooms(workspace, tmp_path, capsys):
    fold = workspace.run("fit", tmp_path, "--trainer.max_steps=1", "--data.val_rooms=Area_1/*")
    checkpoint = ["--ckpt_path", fold / "last.ckpt"]
    scored = workspace.run("test", tmp_path, *checkpoint)
    assert config_of(scored)["data"]["init_args"]["val_rooms"] == ["Area_1/*"]
    assert "No held-out scores" not in capsys.readouterr().err
    workspace.run("test", tmp_path, *checkpoint, "--data.val_rooms=Area_2/*")
    assert "trained on 2 of these rooms, such as Area_2/office_1" in capsys.readouterr().err


def test_resuming_with_another_optimiser_is_refused(workspace, trained, tmp_path, capsys):
    resume = ["--ckpt_path", trained / "last.ckpt", "--model.optimizer.lr=0.5"]
    assert main(workspace.arguments("fit", tmp_path, *resume)) == 1
    assert "lr is 0.01, not 0.5" in capsys.readouterr().err


def test_resuming_a_finished_run_says_so(workspace, trained, tmp_path, capsys):
    workspace.run("fit", tmp_path, "--ckpt_path", trained / "last.ckpt", "--trainer.max_epochs=3")
    assert "has ended, at step 60" in capsys.readouterr().out


def test_a_diverged_run_stops_and_saves_nothing(workspace, tmp_path, capsys):
    overrides = ["--trainer.max_steps=4", "--model.optimizer.lr=1e30"]
    assert main(workspace.arguments("fit", tmp_path, *overrides)) == 1
    assert "diverged by step 4" in capsys.readouterr().err
    assert not list(tmp_path.rglob("*.ckpt"))


@pytest.mark.parametrize("precision", ["32", "64", "bf16-mixed"])
def test_after_one_step_the_average_is_the_trained_network(workspace, tmp_path, precision):
    run = workspace.run("fit", tmp_path, "--trainer.max_steps=1", "--trainer.precision", precision)
    weights = torch.load(run / "last.ckpt")["state_dict"]
    name = "stem.norm.running_mean"
    torch.testing.assert_close(weights[f"network.{name}"], weights[f"trained.{name}"])


@pytest.mark.parametrize("recipe", ["mdnn_demo", "lodnet_demo"])
def test_default_optimisers_can_be_written_to_a_config(tmp_path, capsys, recipe):
    with pytest.raises(SystemExit):
        main(["fit", "--config", recipe, "--print_config"])
    config = yaml.safe_load(capsys.readouterr().out)
    for key in ("optimizer", "lr_scheduler"):
        config["model"]["init_args"].pop(key, None)
    (tmp_path / "bare.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(SystemExit):
        main(["fit", "--config", str(tmp_path / "bare.yaml"), "--print_config"])
    printed = capsys.readouterr().out
    assert "Unable to serialize" not in printed
    assert "Adam" in yaml.safe_load(printed)["model"]["init_args"]["optimizer"]["class_path"]


def test_two_processes_train(workspace, tmp_path):
    arguments = workspace.arguments("fit", tmp_path, "--trainer.max_steps=4", "--trainer.devices=2")
    result = subprocess.run([sys.executable, "-m", "pcdet3d", *arguments], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    assert torch.load(tmp_path / "version_0/last.ckpt")["global_step"] == 4


def test_fine_tuning_names_seen_rooms_and_other_settings(workspace, trained, tmp_path, capsys):
    start = ["--model.pretrained", trained / "last.ckpt", "--model.nested=false"]
    changes = ["--model.neighbors=8", "--data.val_rooms=Area_1/*"]
    workspace.run("fit", tmp_path, "--trainer.max_steps=1", *start, *changes)
    messages = capsys.readouterr().err
    assert "it was trained with neighbors 16" in messages
    assert "trained on 1 of these rooms, such as Area_1/office_1" in messages
