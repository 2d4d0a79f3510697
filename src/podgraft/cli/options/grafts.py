"""`-g` and the flags that make a one-off graft, shared by every command that takes grafts."""

import argparse
import re

from podgraft.engine.graft.model import API_VERSION, Graft, Source
from podgraft.engine.graft.parse import GraftError, parse_graft
from podgraft.kube.errors import InputError
from podgraft.kube.objects import Obj
from podgraft.manifests.grafts import clash, read_grafts

NO_GRAFT = "no graft was given: use -g FILE, or --env, --toleration, --label or --annotation"

_LONGEST_NAME = 63
_FLAGS = {
    "env": "--env",
    "tolerations": "--toleration",
    "labels": "--label",
    "annotations": "--annotation",
    "containers": "--container",
}


def add_graft_options(parser: argparse.ArgumentParser, *, one_off: bool = True) -> None:
    group = parser.add_argument_group("grafts")
    group.add_argument(
        "-g",
        "--graft",
        dest="grafts",
        metavar="FILE",
        action="append",
        default=[],
        help="a file or directory of grafts, or - for standard input; repeatable",
    )
    group.add_argument(
        "--allow-unknown-fields", action="store_true", help="admit pod fields that are newer than podgraft"
    )
    if not one_off:
        parser.set_defaults(env=[], containers=[], toleration=[], label=[], annotation=[], name=None)
        return
    group = parser.add_argument_group("a one-off graft (all but --name are repeatable)")
    for flag, metavar, text in (
        ("--env", "NAME=VALUE", "set a variable"),
        ("--toleration", "KEY[=VALUE]:EFFECT", "tolerate a taint; without a value, any value"),
        ("--label", "KEY=VALUE", "set a label on the pods"),
        ("--annotation", "KEY=VALUE", "set an annotation on the pods"),
    ):
        group.add_argument(flag, metavar=metavar, action="append", default=[], help=text)
    group.add_argument(
        "-c",
        "--container",
        dest="containers",
        metavar="NAME",
        action="append",
        default=[],
        help="where --env goes: a name, a glob or @app (default: every long-running container)",
    )
    group.add_argument("--name", help="the graft's name (default: made from its keys)")


def load_grafts(
    args: argparse.Namespace, *, source: Source = Source.CLI, required: bool = True
) -> list[Graft]:
    """The grafts of every `-g`, then the one-off graft. Raises InputError."""
    grafts = read_grafts(args.grafts, source=source, allow_unknown_fields=args.allow_unknown_fields)
    if one_off := _one_off(args, source):
        if any(clash(one_off, graft) for graft in grafts):
            raise InputError(f"-g also gives a graft named {one_off.name}: choose another --name")
        grafts.append(one_off)
    if required and not grafts:
        raise InputError(NO_GRAFT)
    return grafts


def _one_off(args: argparse.Namespace, source: Source) -> Graft | None:
    env = [{"name": name, "value": value} for name, value in _pairs(args.env, "--env").items()]
    if args.containers and not env:
        raise InputError("-c says where --env goes, and there is no --env")
    metadata = _filled(
        labels=_pairs(args.label, "--label"), annotations=_pairs(args.annotation, "--annotation")
    )
    spec = _filled(
        containers=[{"name": name, "env": env} for name in dict.fromkeys(args.containers or ["*"]) if env],
        tolerations=[_toleration(text) for text in dict.fromkeys(args.toleration)],
    )
    if not metadata and not spec:
        if args.name is not None:
            raise InputError(
                "--name names a one-off graft: give --env, --toleration, --label or --annotation"
            )
        return None
    document = {
        "apiVersion": API_VERSION,
        "kind": "Graft",
        "metadata": {"name": _name_after(metadata, spec) if args.name is None else args.name},
        "spec": {"template": _filled(metadata=metadata, spec=spec)},
    }
    try:
        return parse_graft(document, source=source)
    except GraftError as error:
        flag = next((flag for field, flag in _FLAGS.items() if field in error.path), "--name")
        raise InputError(f"{flag}: {error.reason}") from None


def _filled(**fields: object) -> Obj:
    return {name: value for name, value in fields.items() if value}


def _pairs(words: list[str], flag: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or not key:
            # The word is not quoted: it may be a secret that lost its key.
            raise InputError(f"{flag} takes a key, then =, then the value, such as {flag} tier=web")
        if re.search("[\ud800-\udfff]", word):
            raise InputError(f"{flag} {key}: not valid UTF-8 text")
        if pairs.setdefault(key, value) != value:
            raise InputError(f"{flag} gives {key} two different values")
    return pairs


def _toleration(text: str) -> Obj:
    taint, _, effect = text.rpartition(":")
    key, equals, value = taint.partition("=")
    if not key or not effect:
        example = "dedicated=db:NoSchedule"
        raise InputError(f"--toleration {text!r}: write KEY:EFFECT or KEY=VALUE:EFFECT, such as {example}")
    return _filled(key=key, operator="Equal" if equals else "Exists", value=value, effect=effect)


def _name_after(metadata: Obj, spec: Obj) -> str:
    """Name a one-off graft after the keys it sets, so that a new value for the same keys replaces it."""
    edits = spec.get("containers", [])
    variables = sorted(variable["name"] for variable in edits[0]["env"]) if edits else []
    words = [f"env-{name}" for name in variables]
    words += sorted(f"in-{edit['name']}" for edit in edits if edit["name"] != "*")
    for key, effect in sorted({(entry["key"], entry["effect"]) for entry in spec.get("tolerations", ())}):
        words.append(f"toleration-{key}" + ("" if effect == "NoSchedule" else f"-{effect}"))
    words += [f"{field[:-1]}-{key}" for field, values in metadata.items() for key in sorted(values)]
    exact = "-".join(words)
    name = "-".join(re.findall("[a-z0-9]+", exact.lower()))
    # http_proxy and HTTP_PROXY are two variables, and `app` and `@app` may be two containers.
    ambiguous = any(variable != variable.upper() for variable in variables) or re.search(r"[@*?\[]", exact)
    if len(name) <= _LONGEST_NAME and not ambiguous:
        return name
    from zlib import crc32

    digest = f"{crc32(exact.encode(errors='replace')):08x}"
    return f"{name[: _LONGEST_NAME - len(digest) - 1].rstrip('-')}-{digest}"
