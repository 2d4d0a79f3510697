"""CEL that rewrites an image by a graft's `images`."""

from collections.abc import Sequence

from podgraft.convert.policy.expressions import cel
from podgraft.convert.policy.settings import CannotExportError
from podgraft.engine.match_cel import literal
from podgraft.kube.objects import Obj
from podgraft.kube.syntax.images import full_name


def rewritten(image: str, rules: Sequence[Obj]) -> str:
    """The image as `rewrite_image` leaves it. Raises CannotExportError if that may take several steps."""
    _check_one_step(rules)

    def is_under(target: str) -> str:
        return f"image.startsWith({literal(target)}) || full.startsWith({literal(target)})"

    result = "image"
    if anywhere := next((rule["to"] for rule in rules if rule["from"] == "*"), None):
        registry = 'full.split("/")[0].lowerAscii().replace(":", "-") + full.substring(full.indexOf("/"))'
        result = (
            f"{cel.any_of(is_under(rule['to']) for rule in rules)} ? image : {literal(anywhere)} + {registry}"
        )
    for rule in reversed([rule for rule in rules if rule["from"] != "*"]):
        moved = f"{literal(rule['to'])} + full.substring({len(rule['from'])})"
        moved = f"({is_under(rule['to'])} ? image : {moved})"
        result = f"full.startsWith({literal(rule['from'])}) ? {moved} : {result}"
    short = 'image.matches("^(index[.])?docker[.]io/") ? image.substring(image.indexOf("/") + 1) : image'
    on_hub = cel.let("short", short, '(short.contains("/") ? "docker.io/" : "docker.io/library/") + short')
    elsewhere = 'image.matches("^([^/]*[.:][^/]*|localhost)/") && !image.matches("^(index[.])?docker[.]io/")'
    return cel.let("image", f"string({image})", cel.let("full", f"{elsewhere} ? image : {on_hub}", result))


def _check_one_step(rules: Sequence[Obj]) -> None:
    for rule in rules:
        target = rule["to"]
        starts = {target, full_name(f"{target}x")[:-1], full_name(f"{target}x/x")[:-3]}
        others = [other["from"] for other in rules if other is not rule and other["from"] != "*"]
        chains = any(
            start.startswith(source) or source.startswith(start) for start in starts for source in others
        )
        if chains or "/" not in target or rule["from"].startswith(target):
            raise CannotExportError(
                "images",
                f"what is rewritten to {target} may be rewritten again",
                "give each rule its final prefix",
            )
