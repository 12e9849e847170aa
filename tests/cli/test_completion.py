"""Shell completion, in each shell that is installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Each loads the script as the docs say, and prints what `threadtap ma<Tab>` offers.
ASKING = {
    "bash": 'eval "$(threadtap --show-completion)"; COMP_WORDS=(threadtap ma); COMP_CWORD=1; '
    '_threadtap_completion threadtap; echo "${COMPREPLY[@]}"',
    "zsh": 'autoload compinit; compinit -u -D; eval "$(threadtap --show-completion)"; _arguments() { echo "$@" }; '
    "words=(threadtap ma); CURRENT=2; _threadtap_completion; true",
    "fish": "threadtap --show-completion | source; complete -C 'threadtap ma'",
}


@pytest.mark.parametrize("shell", ASKING)
def test_a_command_name_is_completed(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    environment = {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run([shell, "-c", ASKING[shell]], env=environment, capture_output=True, text=True)
    assert "matrix" in done.stdout, done.stderr
    assert "doctor" not in done.stdout
