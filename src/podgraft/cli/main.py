"""The entry point. It imports only the command that was asked for, to keep start-up short."""

import argparse
import errno
import gc
import io
import os
import sys
from argparse import ArgumentParser as Parser
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from podgraft import __version__
from podgraft.cli.output.terminal import safe, width
from podgraft.kube.errors import PodgraftError

COMMANDS = {
    "render": "graft manifests, changing only the lines that must change",
    "apply": "graft live workloads, and wait until the pods have it",
    "remove": "take a graft back from live workloads",
    "status": "show which workloads have each graft, or preview one",
    "restart": "roll the workloads whose pods lack a stored graft",
    "hook": "print a Job that runs `apply` from Argo CD or Helm",
    "argocd": "graft an Argo CD application, as its plugin",
    "import": "turn Kyverno rules, kustomize patches and kubectl lines into grafts",
    "export": "print a MutatingAdmissionPolicy, for clusters with no webhook",
    "why": "name the reason a change did not reach the pods",
    "check": "find traps in manifests before they ship",
    "explain": "say what a pasted API server error really means",
    "serve": "run the admission webhook and controller",
    "crds": "print the CustomResourceDefinitions",
    "schema": "print the JSON Schema of a Graft, for editors",
    "cnpg": "run the CloudNativePG plugin, and check its backups",
    "completion": "print a shell completion script",
}
EXAMPLES = """\
podgraft render --env LOG_LEVEL=debug --diff app.yaml
podgraft apply -g graft.yaml deploy/web
podgraft why deploy/web LOG_LEVEL"""
_OBJECTS_BETWEEN_COLLECTIONS = 10_000
_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF)


def epilog(examples: str) -> str:
    return "examples:\n" + "\n".join(f"  {line.removeprefix('  ')}" for line in examples.strip().splitlines())


def _help_formatter(prog: str) -> argparse.HelpFormatter:
    # Left to find the width itself, argparse would import shutil on every start.
    return argparse.RawDescriptionHelpFormatter(prog, width=(width(sys.stdout) or 80) - 2)


def command_parser(name: str, make: Callable[..., Parser] = Parser) -> Parser:
    module = import_module(f"podgraft.cli.{name}")
    parser = make(
        prog=f"podgraft {name}",
        description=module.__doc__,
        epilog=epilog(module.EXAMPLES),
        formatter_class=_help_formatter,
        # An abbreviation that works today would break when a flag is added.
        allow_abbrev=False,
    )
    module.configure(parser)
    return parser


def root_parser(*, whole: bool = False) -> Parser:
    """Lists the commands. With `whole` it knows their arguments too, and so imports them all."""
    parser = Parser(
        prog="podgraft",
        description="Add sidecars, env vars and other pod settings to Kubernetes workloads.",
        epilog=epilog(EXAMPLES),
        formatter_class=_help_formatter,
    )
    parser.add_argument("--version", action="version", version=f"podgraft {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        make = partial(commands.add_parser, name, help=summary)
        if whole:
            command_parser(name, make)
        else:
            make()
    return parser


def _parse(name: str, words: Sequence[str]) -> argparse.Namespace:
    parser = command_parser(name)
    if any(action.nargs == argparse.PARSER for action in parser._actions):
        return parser.parse_args(words)
    # As with kubectl, flags may stand between the names.
    return parser.parse_intermixed_args(words)


def _stop_without_command(words: Sequence[str]) -> NoReturn:
    """Print the help or the version, or say why the first word is no command."""
    parser = root_parser()
    first = words[0] if words else "help"
    if first == "help" and words[1:] and words[1] in COMMANDS:
        _parse(words[1], [*words[2:], "--help"])
    if first in ("help", "version", "-h", "--help", "--version"):
        parser.parse_args(["--version" if "version" in first else "--help"])
    if first.startswith("-"):
        # kubectl takes -n and --context before its command.
        command = next((word for word in words if word in COMMANDS), "COMMAND")
        parser.error(f"flags go after the command: podgraft {command} {safe(first.partition('=')[0])} ...")
    from difflib import get_close_matches

    hint = "".join(f"did you mean {name}? " for name in get_close_matches(first, COMMANDS, n=1))
    parser.error(f"there is no command {first!r}: {hint}podgraft --help lists them")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or words[0] not in COMMANDS:
        _stop_without_command(words)
    args = _parse(words[0], words[1:])
    try:
        return int(import_module(f"podgraft.cli.{words[0]}").run(args))
    except PodgraftError as error:
        print(f"podgraft: {safe(str(error), lines=True)}", file=sys.stderr)
        return error.exit_status


def _load_for_good(words: Sequence[str]) -> ModuleType | None:
    """The command's module. Modules live to the end, so the collector need not go through them."""
    if not words or words[0] not in COMMANDS:
        return None
    gc.disable()
    command = import_module(f"podgraft.cli.{words[0]}")
    gc.freeze()
    # Parsed objects hold no cycles. Looking for some after every 700 would take a fifteenth of a render.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    return command


def _heed_sigterm_as_pid_1() -> None:
    """The kernel drops a signal for which a container's first process has no handler, and a service sets its
    own only after seconds of imports. A pod deleted meanwhile would stay for its whole grace period.
    """
    if os.getpid() == 1:
        import signal

        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))


def _drop_output() -> None:
    """Python would flush, and complain again, at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def run() -> None:
    _heed_sigterm_as_pid_1()
    if sys.stdout is None:
        sys.exit("podgraft: standard output is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A finding quotes the files, and a pipe on Windows or in an old locale cannot take every character.
        sys.stdout.reconfigure(errors="backslashreplace")
    command = None
    try:
        command = _load_for_good(sys.argv[1:])
        status = main()
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough.
        _drop_output()
        status = 141
    except OSError as error:
        if error.errno not in _WRITE_ERRORS or error.filename:
            raise
        _drop_output()
        print(f"podgraft: cannot write the output, so it is incomplete: {error.strerror}", file=sys.stderr)
        status = 1
    if getattr(command, "EXITS_WITHOUT_CLEANUP", False):
        os._exit(status)
    sys.exit(status)
