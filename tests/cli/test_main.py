"""Help, completion and start-up, which every command shares."""

import argparse
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import podgraft as package
from podgraft.cli.main import COMMANDS, root_parser
from tests.support.commands import PODGRAFT, ROOT, clean_env, podgraft, run
from tests.support.docs import blocks, page
from tests.support.requirements import require_root


def parsers(parser):
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                yield from parsers(child)


def podgraft_lines(script):
    for line in script.replace("\\\n", " ").splitlines():
        for command in re.findall(r"(?:^\s*|\$ |[|(] ?|bin/)podgraft ([^|>#)]*)", line):
            yield shlex.split(command)


@pytest.mark.parametrize("parser", [*parsers(root_parser(whole=True))], ids=lambda parser: parser.prog)
def test_every_help_has_examples_that_parse(parser):
    shown = podgraft(*parser.prog.split()[1:], "--help", check=True).stdout
    examples = list(podgraft_lines(shown.partition("\nexamples:\n")[2]))
    assert examples
    for words in examples:
        root_parser(whole=True).parse_args(words)


@pytest.mark.parametrize(
    ("line", "status", "expected"),
    [
        ("", 0, "usage: podgraft [-h]"),
        ("help", 0, "usage: podgraft [-h]"),
        ("help why", 0, "usage: podgraft why"),
        ("help cnpg verify", 0, "usage: podgraft cnpg verify"),
        ("version", 0, f"podgraft {package.__version__}"),
        ("--version", 0, f"podgraft {package.__version__}"),
        ("-n shop why", 2, "flags go after the command: podgraft why -n ..."),
        ("stauts", 2, "there is no command 'stauts': did you mean status?"),
        ("hook deploy/web --env=A=1 --image=a --on-failure=Rollback", 0, "--on-failure=rollback"),
    ],
)
def test_what_a_user_of_kubectl_types_works_or_is_put_right(line, status, expected):
    done = podgraft(*line.split())
    assert done.returncode == status and expected in (done.stderr if status else done.stdout)


def test_every_command_in_the_documentation_parses():
    texts = [
        path.read_text()
        for pattern in ("*.md", "docs/*.md", "examples/*/*.md")
        for path in ROOT.glob(pattern)
    ]
    scripts = [block for text in texts for language in ("sh", "console") for block in blocks(text, language)]
    lines = [words for script in scripts for words in podgraft_lines(script)]
    assert {words[0] for words in lines} == set(COMMANDS)
    for words in lines:
        root_parser(whole=True).parse_args(words)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("re", ["remove", "render", "restart"]),
        ("render --in", ["--in-place"]),
        ("render -g gr", ["graft.yaml"]),
        ("check ap", ["app.yaml"]),
        ("hook --for h", ["helm"]),
        ("cnpg sidecar --so", ["--socket"]),
    ],
)
def test_bash_completes(line, expected):
    script = f"""source <(podgraft completion bash)
        COMP_WORDS=(podgraft {line}) COMP_CWORD={len(line.split())}
        $(complete -p podgraft | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        echo "${{COMPREPLY[@]}}" """
    assert sorted(run(["bash", "-c", script], cwd=ROOT / "examples/demo").stdout.split()) == expected


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_every_command(shell):
    script = podgraft("completion", shell, check=True).stdout
    assert [word for word in (*COMMANDS, "restart-stale") if word not in script] == []


def test_the_zsh_script_loads_by_source_takes_many_files_and_runs_no_metavar():
    script = podgraft("completion", "zsh", check=True).stdout
    assert "== (eval|file) ]]" in script
    assert len(re.findall(r'"\*:.*:_files"', script)) == 3
    assert ":EFFECT" not in script


def test_render_loads_no_client_and_the_package_loads_nothing():
    code = """import sys, podgraft
assert [name for name in sys.modules if name.startswith("podgraft")] == ["podgraft"]
from podgraft.cli.main import main
main(["render", "--env=A=1", "--check", "examples/demo/app.yaml"])
heavy = {"asyncio", "httpx2", "ssl", "grpc", "uvicorn", "shtab"}
print(*heavy & set(sys.modules), end="", file=sys.stderr)"""
    assert run([sys.executable, "-c", code], cwd=ROOT).stderr.splitlines()[1:] == []


def test_as_a_containers_first_process_it_stops_on_sigterm_before_any_command_handles_that():
    require_root()
    argv = ["unshare", "--pid", "--fork", "--kill-child", PODGRAFT, "render", "--env=A=1"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, env=clean_env()) as outer:
        # More than a pipe holds, so podgraft is reading by the time this returns.
        outer.stdin.write(b"# nothing\n" * 200_000)
        outer.stdin.flush()
        first_process = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
        os.kill(first_process, signal.SIGTERM)
        # Python runs no handler for a signal that came just before a read, until that read returns.
        outer.stdin.close()
        assert outer.wait(60) == 128 + signal.SIGTERM


def test_every_public_name_loads_and_is_documented():
    text = page("docs/python-api.md")
    assert [name for name in package.__all__ if getattr(package, name).__name__ not in text] == []
