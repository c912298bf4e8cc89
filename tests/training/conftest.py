import csv

import pytest
import yaml

from pcdet3d.cli import main
from tests.tiny_rooms import write_areas


class Workspace:
    """The S3DIS recipe, cut down to a tiny network on tiny rooms."""

    def __init__(self, folder):
        self.folder = folder
        data = {"root": str(write_areas(folder / "s3dis")), "cache_dir": str(folder / "cache")}
        data |= {"val_rooms": ["Area_3/*"], "num_points": 256, "batch_size": 2}
        overrides = {
            "model": {"init_args": {"widths": [8, 16]}},
            "data": {"init_args": data | {"steps_per_epoch": 4}},
            "trainer": {"accelerator": "cpu", "enable_progress_bar": False},
        }
        (folder / "tiny.yaml").write_text(yaml.safe_dump(overrides))

    def arguments(self, command, runs, *overrides):
        recipes = ["--config", "mdnn_s3dis", "--config", self.folder / "tiny.yaml"]
        return [str(a) for a in (command, *recipes, "--trainer.default_root_dir", runs, *overrides)]

    def run(self, command, runs, *overrides):
        """Run a command, and return its folder."""
        assert main(self.arguments(command, runs, *overrides)) == 0
        return max(runs.iterdir())

    @staticmethod
    def logged(run, name):
        """A metric's values by step."""
        with (run / "metrics.csv").open() as file:
            return {int(r["step"]): float(r[name]) for r in csv.DictReader(file) if r[name]}


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("workspace"))


@pytest.fixture(scope="session")
def trained(workspace):
    """The folder of a finished run, whose network and crop size are not the recipe's."""
    overrides = ["--model.nested=false", "--data.num_points=200", "--data.steps_per_epoch=20"]
    return workspace.run("fit", workspace.folder / "trained", "--trainer.max_epochs=3", *overrides)
