"""Stands in for `systemctl --user` and `launchctl`: it runs the service's own file, with only that file's variables."""

import json
import os
import plistlib
import re
import subprocess
import sys
from pathlib import Path

import psutil


def install(folder, program):
    (path := folder / program).write_text(f'#!/bin/sh\nexec "{sys.executable}" "{__file__}" {program} "$@"\n')
    path.chmod(0o755)


def read_unit(path):
    text = path.read_text().replace("%%", "%")
    program, words = re.search(r'^ExecStart=(".*") (.*)', text, re.M).groups()
    variables = (json.loads(each).split("=", 1) for each in re.findall(r"^Environment=(.*)", text, re.M))
    return [json.loads(program), *words.split()], dict(variables)


def start(home, command, variables):
    with (home / "service.log").open("a") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(command, env={"HOME": str(home), **variables}, cwd=home, **streams)
    (home / "service.pid").write_text(str(process.pid))


def stop(home):
    if not (path := home / "service.pid").exists():
        return
    try:
        (process := psutil.Process(int(path.read_text()))).terminate()
        while process.status() != psutil.STATUS_ZOMBIE:
            psutil.wait_procs([process], timeout=0.05)
    except psutil.NoSuchProcess:
        pass
    path.unlink()


def main(program, *words):
    home = Path.home()
    with (home / "manager.log").open("a") as log:
        print(program, *words, file=log)
    if (home / "manager-is-broken").exists():
        sys.exit("Failed to connect to bus: No medium found")
    if {"disable", "restart", "bootout"} & set(words):
        stop(home)
    if "restart" in words or words[1:3] == ("enable", "--now"):
        start(home, *read_unit(Path(os.environ["XDG_CONFIG_HOME"], "systemd", "user", words[-1])))
    if words[0] == "bootstrap":
        agent = plistlib.loads(Path(words[2]).read_bytes())
        start(home, agent["ProgramArguments"], agent["EnvironmentVariables"])
    if words[0] == "print" and not (home / "service.pid").exists():
        sys.exit(113)


if __name__ == "__main__":
    main(*sys.argv[1:])
