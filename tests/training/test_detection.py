import subprocess
import sys
from argparse import Namespace

import numpy as np
import pytest
import torch
import yaml
from torch.testing import assert_close

from pcdet3d.cli import main
from pcdet3d.data.detection import ScanNet
from pcdet3d.data.scannet_readers import CLASSES
from pcdet3d.errors import InputError
from pcdet3d.inference import Detector, Predictor
from pcdet3d.metrics import DetectionMetric
from pcdet3d.models import LODNet
from pcdet3d.tasks import Detection
from tests.golden import official_weights
from tests.tiny_scans import BOXES, aligned_points, write_scannet
from tests.training.conftest import Workspace

NETWORK = {"width": 32, "heads": 2, "num_tokens": 32, "num_queries": 24, "neighbors": 32}
NETWORK |= {"radius": 1.0, "encoder_layers": 1, "decoder_layers": 1}
NETWORK |= dict.fromkeys(("encoder_dropout", "decoder_dropout", "head_dropout"), 0.0)


class ScanNetWorkspace(Workspace):
    """The ScanNet recipe, cut down to a tiny network on tiny scans."""

    def __init__(self, folder):
        self.folder = folder
        data = {"root": str(write_scannet(folder / "data")), "cache_dir": str(folder / "cache")}
        overrides = {
            "model": {"init_args": NETWORK},
            "data": {"init_args": data | {"num_points": 200, "batch_size": 4}},
            "trainer": {"accelerator": "cpu", "enable_progress_bar": False, "max_epochs": 2},
        }
        (folder / "tiny.yaml").write_text(yaml.safe_dump(overrides))

    def arguments(self, command, runs, *overrides):
        given = super().arguments(command, runs, *overrides)
        return [argument.replace("mdnn_s3dis", "lodnet_scannet") for argument in given]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return ScanNetWorkspace(tmp_path_factory.mktemp("detection"))


@pytest.fixture(scope="module")
def trained(workspace):
    model = "query_features=true max_offset=1 optimizer.lr=0.01 optimizer.betas=[0.8,0.9]"
    data = "use_color=true use_height=true augmentation.flip=0 augmentation.color_drop=0"
    overrides = [f"--model.{item}" for item in model.split()]
    overrides += [f"--data.{item}" for item in data.split()]
    overrides += ["--trainer.max_epochs=80", "--trainer.check_val_every_n_epoch=40"]
    return workspace.run("fit", workspace.folder / "trained", *overrides)


@pytest.fixture(scope="module")
def official(samples, workspace):
    """A file as 3DETR saves it, of a masked network that was trained with few tokens."""
    stored = {
        "model": official_weights(samples, "3detr_m"),
        "optimizer": {"state": {}, "param_groups": []},
        "epoch": 1079,
        "args": Namespace(preenc_npoints=512, nqueries=200, enc_nhead=4, dec_nhead=4),
        "best_val_metrics": {0.25: {"mAP": np.float32(0.65), "AR": np.float64(0.77)}},
    }
    torch.save(stored, workspace.folder / "official.pth")
    return workspace.folder / "official.pth"


def test_a_run_learns_and_its_checkpoint_detects(workspace, trained):
    assert workspace.logged(trained, "val/map25")[79] > 0.4
    detector = Detector.from_checkpoint(trained / "best.ckpt")
    found = detector(aligned_points(9), np.arange(300)[:, None].repeat(3, axis=1) // 2)
    label = detector.classes[found.labels[0]]
    assert found.boxes[0] == pytest.approx(BOXES[["chair", "sofa"].index(label), :6], abs=0.5)
    task = Detection.load_from_checkpoint(trained / "best.ckpt", weights_only=True)
    assert_close(task.network.state_dict(), detector.network.state_dict())
    assert min(Predictor(trained / "best.ckpt").card.scene_size) > 0.5


def test_scoring_repeats_the_runs_own_also_with_an_idle_process(workspace, trained, tmp_path):
    overrides = "--ckpt_path", trained / "last.ckpt", "--trainer.devices=2"
    arguments = workspace.arguments("test", tmp_path, *overrides)
    result = subprocess.run([sys.executable, "-m", "pcdet3d", *arguments], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    for name in ("map25", "map50", "ap50/sofa"):
        (score,) = workspace.logged(max(tmp_path.iterdir()), f"test/{name}").values()
        assert score == pytest.approx(workspace.logged(trained, f"val/{name}")[79])
    table = {row[0]: row[1:] for row in map(bytes.split, result.stdout.splitlines()) if row}
    assert (table[b"mean"][-1], table[b"bed"][0]) == (b"6", b"absent")


def test_resuming_gives_the_weights_of_an_unbroken_run(workspace, tmp_path, monkeypatch):
    def stop_halfway(task):
        task.trainer.should_stop |= task.current_epoch == 1

    longer = "--trainer.max_epochs=4", "--data.batch_size=2"
    unbroken = workspace.run("fit", tmp_path, *longer)
    with monkeypatch.context() as patch:
        patch.setattr(Detection, "on_train_epoch_end", stop_halfway)
        half = workspace.run("fit", tmp_path, *longer) / "last.ckpt"
    assert torch.load(half)["global_step"] == 4
    resumed = workspace.run("fit", tmp_path, *longer, "--ckpt_path", half, "--data.num_workers=1")
    weights = (torch.load(run / "last.ckpt")["state_dict"] for run in (resumed, unbroken))
    assert_close(*weights, rtol=0, atol=0)


def test_the_published_learning_rates():
    task = Detection(CLASSES, 100, **NETWORK)
    task.trainer = Namespace(estimated_stepping_batches=1080 * 151)
    (factor,) = task.configure_optimizers()["lr_scheduler"]["scheduler"].lr_lambdas
    rates = [5e-4 * factor(151 * epoch) for epoch in (0, 4.5, 9, 540, 1080)]
    assert rates == pytest.approx([1e-6, 2.505e-4, 4.9991e-4, 2.505e-4, 1e-6], rel=1e-4)


def test_an_official_checkpoint_predicts_and_is_scored(samples, workspace, official, tmp_path):
    detector = Detector.from_checkpoint(official)
    expected = LODNet.from_3detr(official_weights(samples, "3detr_m"))
    assert_close(detector.network.state_dict(), expected.state_dict())
    assert (detector.network.num_tokens, detector.network.num_queries) == (512, 200)

    metric = DetectionMetric(CLASSES)
    data = ScanNet(samples / "scannet", val_rooms=["scene0002*"], cache_dir=tmp_path / "cache")
    for scene in data.val_dataloader():
        metric.update(*detector(scene.points).once_per_class(), *map(torch.as_tensor, scene[2:]))
    overrides = [f"--data.{key}={getattr(data, key)}" for key in ("root", "val_rooms", "cache_dir")]
    run = workspace.run("validate", tmp_path / "runs", "--ckpt_path", official, *overrides)
    assert len(list(data.cache_dir.glob("*.pt"))) == 2, "scoring prepares no training scan"
    (recall,) = workspace.logged(run, "val/mar25").values()
    assert 0 < recall == pytest.approx(metric.compute().as_dict()["mar25"])


def test_lodnet_starts_from_an_official_checkpoint(workspace, official, tmp_path, capsys):
    network = {"encoder": "masked", "width": 256, "encoder_layers": 3, "decoder_layers": 8}
    overrides = [f"--model.{key}={value}" for key, value in network.items()]
    overrides += ["--model.num_queries=8", "--model.pretrained", official, "--trainer.max_epochs=1"]
    run = workspace.run("fit", tmp_path, *overrides)
    assert "with new weights for dense_mlp" in capsys.readouterr().err
    start, end = (Detector.from_checkpoint(path).network for path in (official, run / "last.ckpt"))
    assert_close(
        list(end.decoder.parameters()), list(start.decoder.parameters()), atol=1e-5, rtol=0
    )


def test_an_official_checkpoint_in_the_wrong_place(workspace, official, tmp_path, capsys):
    for flag, message in {
        "--ckpt_path": "no run to resume: start from it with --model.pretrained",
        "--model.pretrained": "official.pth, a network with the masked encoder: ",
    }.items():
        assert main(workspace.arguments("fit", tmp_path, flag, official)) == 1
        assert message in capsys.readouterr().err


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.mkdir, ()


def test_code_in_a_checkpoint_is_refused_and_does_not_run(tmp_path):
    stored = {"model": {"pos_embedding.gauss_B": torch.ones(3, 2)}}
    torch.save(stored | {"args": MakesFolder(tmp_path / "ran")}, tmp_path / "official.pth")
    with pytest.raises(InputError, match=r"official\.pth"):
        Detector.from_checkpoint(tmp_path / "official.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("command", "override", "message"),
    [
        ("fit", "--model.num_queries=99", "num_queries must be from 1 to the 32 tokens"),
        ("fit", "--trainer.max_epochs=-1", "the learning rate needs an end"),
        ("test", "--data.use_color=false", "needs data.use_color to be True"),
        ("crossval", "--folds=scene0001*", "segmentation only"),
    ],
)
def test_mistakes_get_one_line(workspace, trained, tmp_path, capsys, command, override, message):
    weights = ["--ckpt_path", trained / "last.ckpt"] if command == "test" else []
    assert main(workspace.arguments(command, tmp_path, override, *weights)) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("recipe", ["lodnet_scannet", "lodnet_m_scannet"])
def test_without_scannet_a_recipe_says_what_to_do(recipe, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["fit", "--config", recipe]) == 1
    assert f"error: no ScanNet scans in {tmp_path / 'data/scannet'}\n" in capsys.readouterr().err


def test_the_demo_recipe_runs(workspace, tmp_path):
    overrides = ["--data.num_rooms=4", "--data.val_rooms=[room_000]", "--trainer.max_steps=2"]
    overrides += [f"--data.cache_dir={tmp_path}", f"--trainer.default_root_dir={tmp_path}"]
    assert main(["fit", "--config", "lodnet_demo", *overrides]) == 0
    assert list(workspace.logged(tmp_path / "version_0", "val/map50")) == [1]
