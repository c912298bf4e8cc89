import subprocess
import sys

from pcdet3d.cli import main


def test_help_lists_the_commands_without_importing_torch():
    command = [sys.executable, "-X", "importtime", "-m", "pcdet3d", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert {"fit", "validate", "test", "crossval", "predict", "view", "info"} <= set(
        result.stdout.split()
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "pcdet3d.cli" in imported
    assert not imported & {"torch", "numpy"}


def test_info_prints_the_report(capsys):
    assert main(["info"]) == 0
    assert "torch" in capsys.readouterr().out.lower()
