import json

import pytest
import torch

from pcdet3d.cli import main


def test_folds_are_trained_afresh_and_pooled_by_their_counts(workspace, tmp_path):
    steps = "--trainer.max_steps=6"
    run = workspace.run("crossval", tmp_path, steps, "--folds", "Area_1/*", "Area_3/*")
    scores = json.loads((run / "scores.json").read_text())
    small, large = (fold["oa"] for fold in scores["folds"].values())
    assert small != large
    assert scores["pooled"]["oa"] == pytest.approx((500 * small + 1800 * large) / 2300)

    alone = workspace.run("fit", tmp_path, steps)
    found, expected = (
        torch.load(f / "last.ckpt")["state_dict"] for f in (run / "version_1", alone)
    )
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_overlapping_folds_are_refused(workspace, tmp_path, capsys):
    assert main(workspace.arguments("crossval", tmp_path, "--folds", "Area_2/*", "*_2")) == 1
    assert "Area_2/office_2 is in more than one of the folds" in capsys.readouterr().err
