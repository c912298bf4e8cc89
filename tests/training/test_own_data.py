"""The folder recipes, from a user's files to predictions in the user's terms, and fine-tuning."""

import json

import numpy as np
import pytest
import torch
import yaml

from pcdet3d.cli import main
from pcdet3d.inference.checkpoint import ModelCard, network_weights, read_checkpoint
from pcdet3d.io import read_boxes, read_scan
from tests.tiny_files import write_file
from tests.tiny_rooms import tiny_room

BOX = {"class": "crate", "center": [0.5, 0.5, 0.2], "size": [0.4, 0.4, 0.4]}
DETECTOR = {"width": 32, "heads": 2, "num_tokens": 32, "num_queries": 8}
TINY = {
    "mdnn": {"model.widths": [8, 16], "data.num_points": 256, "data.cell_size": 0.05},
    "lodnet": {"data.num_points": 200, "data.use_height": True}
    | {f"model.{k}": v for k, v in (DETECTOR | {"encoder_layers": 1, "decoder_layers": 1}).items()},
}
DATA = {
    "mdnn": {"classes": {4: "top", 12: "ground", 65: "side"}, "ignore_ids": [0]},
    "lodnet": {"classes": ["crate"]},
}
OTHER_CLASSES = {"mdnn": {4: "flat", 12: "flat", 65: "side"}, "lodnet": ["drum", "crate"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    for seed, name in enumerate(("a.ply", "b.laz", "c.csv")):
        room = tiny_room(seed)
        ids = np.where(np.arange(600) % 9, np.array([4, 12, 65])[room.labels], 0).astype(np.uint8)
        path = write_file(folder / "scans" / name, room.points, room.colors, label=ids)
        path.with_suffix(".json").write_text(json.dumps({"boxes": [BOX] * seed}))
    return folder


def fit(folder, runs, network, flags, **data):
    """Run a shipped recipe with a user's own on top, and return the exit status."""
    places = {"root": str(folder / "scans"), "cache_dir": str(folder / "cache"), "batch_size": 2}
    own = {"data": {"init_args": places | DATA[network] | data}}
    own["trainer"] = {"accelerator": "cpu", "enable_progress_bar": False, "max_steps": 1}
    (folder / "own.yaml").write_text(yaml.safe_dump(own))
    recipes = ["--config", f"{network}_folder", "--config", str(folder / "own.yaml")]
    flags = [f"--{key}={value}" for key, value in flags.items()]
    return main(["fit", *recipes, f"--trainer.default_root_dir={runs}", *flags])


@pytest.fixture(scope="module")
def checkpoints(folder):
    for network, steps in (("mdnn", 50), ("lodnet", 1)):
        flags = TINY[network] | {"trainer.max_steps": steps}
        assert fit(folder, folder / network, network, flags) == 0
    return {network: folder / network / "version_0/last.ckpt" for network in TINY}


def test_predictions_hold_the_users_ids(folder, checkpoints, tmp_path):
    assert (
        main(
            ["predict", str(checkpoints["mdnn"]), str(folder / "scans/a.ply"), f"--out={tmp_path}"]
        )
        == 0
    )
    result = read_scan(tmp_path / "a.ply")
    assert set(result.fields["label"]) == {4, 12, 65}
    assert np.mean(result.fields["label"] == result.fields["label_original"]) > 0.7
    assert result.class_names == DATA["mdnn"]["classes"]


def test_predicted_boxes_can_be_trained_on(folder, checkpoints, tmp_path):
    scans = [write_file(tmp_path / f"{n}.ply", tiny_room(n).points) for n in range(2)]
    assert main(["predict", *map(str, [checkpoints["lodnet"], *scans]), f"--out={tmp_path}"]) == 0
    assert set(read_boxes(tmp_path / "0.json").classes) == {"crate"}
    assert fit(folder, tmp_path / ".runs", "lodnet", TINY["lodnet"], root=str(tmp_path)) == 0


def test_an_undeclared_id_stops_the_run_before_training(folder, tmp_path, capsys):
    assert fit(folder, tmp_path, "mdnn", TINY["mdnn"], ignore_ids=[]) == 1
    message = capsys.readouterr().err.splitlines()[-1]
    assert str(folder / "scans") in message
    assert "does not declare: 0." in message
    assert not list(tmp_path.rglob("*.ckpt"))


@pytest.mark.parametrize("same_classes", [True, False])
@pytest.mark.parametrize("network", TINY)
def test_fine_tuning_keeps_all_but_the_heads(
    folder, checkpoints, tmp_path, capsys, network, same_classes
):
    flags = {"model.pretrained": checkpoints[network], "model.optimizer.lr": 1e-12}
    classes = DATA[network]["classes"] if same_classes else OTHER_CLASSES[network]
    assert fit(folder, tmp_path, network, flags, classes=classes, num_points=220) == 0
    assert ("all but the heads is kept" in capsys.readouterr().err) != same_classes
    start, end = map(read_checkpoint, (checkpoints[network], tmp_path / "version_0/last.ckpt"))
    cards = ModelCard.read(start), ModelCard.read(end)
    assert cards[1].network == cards[0].network
    assert cards[1].preprocessing == cards[0].preprocessing | {"num_points": 220}
    before, after = network_weights(start), network_weights(end)
    changed = {
        key.split(".")[0]
        for key, weight in before.items()
        if key.endswith(("weight", "bias"))
        and (weight.shape != after[key].shape or not torch.allclose(weight, after[key], atol=1e-6))
    }
    heads = {"mdnn": {"head", "auxiliary_heads"}, "lodnet": {"class_head"}}[network]
    assert changed == (set() if same_classes else heads)


@pytest.mark.parametrize(
    ("source", "message"),
    [("mdnn", "needs model.widths to be [8, 16]"), ("lodnet", "for detection, not for segm")],
)
def test_a_checkpoint_that_does_not_fit(folder, checkpoints, tmp_path, capsys, source, message):
    flags = TINY["mdnn"] | {"model.pretrained": checkpoints[source], "model.widths": [8, 8]}
    assert fit(folder, tmp_path, "mdnn", flags) == 1
    assert message in capsys.readouterr().err
