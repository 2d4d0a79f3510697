"""Print a script that completes podgraft's commands, flags and file names in your shell."""

import argparse
import re

from podgraft.cli.main import root_parser

EXAMPLES = """\
source <(podgraft completion bash)
autoload -U compinit && compinit && source <(podgraft completion zsh)
podgraft completion fish | source"""

_NAMES_A_FILE = ("FILE", "OLD", "PATH")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def run(args: argparse.Namespace) -> int:
    import shtab

    parsers = [root_parser(whole=True)]
    for parser in parsers:
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                parsers += action.choices.values()
            elif action.metavar in _NAMES_A_FILE:
                action.complete = shtab.FILE  # type: ignore[attr-defined]
            elif isinstance(action.metavar, str):
                # To zsh, what follows a colon is a command to run.
                action.metavar = action.metavar.replace(":", " ")
    script = shtab.complete(parsers[0], args.shell)
    print(_mended_zsh(script) if args.shell == "zsh" else script)
    return 0


def _mended_zsh(script: str) -> str:
    """Mend shtab's zsh script, which loads by `eval` but not by `source`, and completes only one file."""
    script = script.replace("$zsh_eval_context[-1] == eval ", "$zsh_eval_context[-1] == (eval|file) ")
    return re.sub(r'"\(\*\)::?(.*:_files")', r'"*:\1', script)
