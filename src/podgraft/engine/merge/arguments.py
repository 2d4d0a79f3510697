"""Setting and removing single arguments, in whichever of `command` and `args` a container has them.

`ArgumentPlacer` decides which claims count and on which list. `edit_arguments` then changes one list.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from podgraft.engine.findings import FindingCollector, refusal
from podgraft.engine.graft.claims import ARGUMENT_OPS, Claim, GraftId, Op
from podgraft.engine.graft.model import FailurePolicy, Graft, GraftPrecedence, OnConflict
from podgraft.kube.codes import Code
from podgraft.kube.fields.paths import Path
from podgraft.kube.findings import Severity
from podgraft.kube.objects import Obj
from podgraft.kube.pod.arguments import (
    Argument,
    could_be_value,
    end_of_flags,
    joined_flags,
    read_argument,
    read_arguments,
    shell_script,
)


def edit_arguments(arguments: list[Any], claims: Sequence[Claim]) -> list[Any] | None:
    """One list after the SET_ARG and REMOVE_ARG among `claims`. None if nothing is left of it."""
    settings = {_named(claim).flag: claim for claim in claims if claim.op is Op.SET_ARG}
    removals: dict[str, list[Claim]] = {}
    for claim in claims:
        if claim.op is Op.REMOVE_ARG:
            removals.setdefault(_key(_named(claim)), []).append(claim)
    # A graft that removes what it also appends means to replace the other values.
    spared = {(c.graft, text) for c in claims if c.op is Op.APPEND_ARGS for text in joined_flags(c.value)}
    result: list[Any] = []
    done, skip = set(), 0
    for original, found in zip(arguments, read_arguments(arguments), strict=True):
        if skip:
            skip -= 1
        elif found.flag and found.flag in settings:
            wanted = _named(settings[found.flag])
            # Of a repeated flag the first stays, since programs differ in which one counts.
            result += [] if found.flag in done else _respelt(found, wanted)
            done.add(found.flag)
            skip = wanted.value_after(found) is not None
        else:
            spellings = (found.text, f"{found.text}={found.following}")
            widths = [
                _removed_width(found, claim)
                for claim in removals.get(_key(found), ())
                if not any((claim.graft, text) in spared for text in spellings)
            ]
            width = max(widths, default=0)
            result += [] if width else [original]
            skip = max(width - 1, 0)
    missing = [c.value["argument"] for f, c in settings.items() if f not in done and c.value.get("append")]
    place = end_of_flags(result)
    return [*result[:place], *missing, *result[place:]] or None


def _named(claim: Claim) -> Argument:
    return read_argument(claim.value["argument"])


def _key(argument: Argument) -> str:
    return f"-{argument.flag}" if argument.flag else argument.text


def _has_value(found: Argument, wanted: Argument) -> bool:
    value = wanted.value_after(found) if found.value is None else found.value
    if wanted.is_switch:
        return ("true" if value is None else value) == (wanted.value or "true")
    return value == wanted.value


def _respelt(found: Argument, wanted: Argument) -> list[str]:
    """The wanted value in the spelling that is there."""
    spelling, value = found.text.partition("=")[0], wanted.value
    if value is not None and not wanted.is_switch and found.following is not None:
        return [spelling, value] if could_be_value(value) else [f"{spelling}={value}"]
    if following := wanted.value_after(found):
        # Go's flag packages read `--flag false` as true, so only `--flag true` can keep its two words.
        value = value or "true"
        return [spelling, value] if following == value == "true" else [f"{spelling}={value}"]
    if _has_value(found, wanted):
        return [found.text]
    return [spelling if value is None else f"{spelling}={value}"]


def _removed_width(found: Argument, removal: Claim) -> int:
    """How many arguments the removal takes, starting at `found`."""
    named = _named(removal)
    if removal.value.get("exact") or not named.flag:
        return found.text == named.text
    if named.value is None:
        # What follows may be its value or may not: the placer has warned of that.
        return found.following is None
    if named.value == "*" or _has_value(found, named):
        return 1 + (named.value_after(found) is not None)
    return 0


class ArgumentPlacer:
    """Settles the claims on single arguments of one container, against each other and the object."""

    def __init__(
        self,
        precedences: Sequence[GraftPrecedence],
        policies: Mapping[GraftId, OnConflict],
        collector: FindingCollector,
    ) -> None:
        """`precedences` come strongest first."""
        self._grafts = {precedence.id: precedence for precedence in precedences}
        self._places = {graft: place for place, graft in enumerate(self._grafts)}
        self._policies, self._collector = policies, collector
        # Each loser with the claim that beat it.
        self.lost: list[tuple[Claim, Claim]] = []

    def place(self, claims: Sequence[Claim], path: Path, planned: Obj, own: Obj | None) -> list[Claim]:
        """The SET_ARG and REMOVE_ARG among `claims` that count, each on the lists that it concerns.

        `planned` has `command` and `args` as the other claims leave them. `own` is the object's container,
        or None for one that a graft adds.
        """
        command, args = planned.get("command") or [], planned.get("args") or []
        script = shell_script([*command, *args])
        present = _by_key(read_arguments([*command, *args]))
        had = _by_key(read_arguments([*(own.get("command") or ()), *(own.get("args") or ())])) if own else {}
        in_command = _by_key(read_arguments(command))
        # A flag at the end of `command` may have its value at the start of `args`.
        split = read_arguments([command[-1], args[0]])[0] if command and args else None
        placed, winners = [], self._winners(claims)
        # The object's value is no conflict where another claim replaces the list or removes that value.
        had = {key: [*{*found} & {*present.get(key, ())}] for key, found in had.items()}
        for claim in winners:
            if claim.op is Op.REMOVE_ARG and (key := _key(_named(claim))) in had:
                had[key] = [found for found in had[key] if not _removed_width(found, claim)]
        for claim in winners:
            named, value = _named(claim), {**claim.value}
            key = _key(named)
            if script is not None:
                if claim.op is Op.SET_ARG or named.text.partition("=")[0] in script:
                    self._give_up(claim, "the command is a shell script", "set command and args whole")
                continue
            if split and _key(split) == key and named.value_after(split):
                self._give_up(claim, "the flag is in command and its value in args", "set both whole")
                continue
            if claim.op is Op.REMOVE_ARG:
                self._check_removal(claim, present.get(key, []))
            elif self._keeps_object(claim, had.get(key, [])):
                continue
            elif own and not (command or args):
                self._warn_of_image_arguments(claim)
            value.pop("append", None)
            if key in in_command and (named.flag or claim.path[-1] == "command"):
                placed.append(Claim((*path, "command"), value, claim.graft, claim.op))
            if named.flag or claim.path[-1] == "args":
                appends = claim.op is Op.SET_ARG and key not in in_command
                value = {**value, "append": True} if appends else value
                placed.append(Claim((*path, "args"), value, claim.graft, claim.op))
        return placed

    def _winners(self, claims: Iterable[Claim]) -> list[Claim]:
        """The claims on single arguments that no stronger graft contradicts, not even by `appendArgs`."""
        taken: dict[str, list[tuple[Claim, Argument]]] = {}
        for claim in sorted(claims, key=lambda claim: self._places[claim.graft]):
            texts = [claim.value["argument"]] if claim.op in ARGUMENT_OPS else []
            for named in map(
                read_argument, joined_flags(claim.value) if claim.op is Op.APPEND_ARGS else texts
            ):
                held = taken.setdefault(_key(named), [])
                rivals = [pair for pair in held if _contradict(pair, (claim, named))]
                if winner := next((r for r, _ in rivals if not self._overrules(claim.graft, r.graft)), None):
                    self.lost.append((claim, winner))
                else:
                    self.lost += [(rival, claim) for rival, _ in rivals]
                    held[:] = [*(pair for pair in held if pair not in rivals), (claim, named)]
        unique = {
            (claim.graft, claim.op, named.text, named.flag or claim.path): claim
            for held in taken.values()
            for claim, named in held
            if claim.op in ARGUMENT_OPS
        }
        return list(unique.values())

    def _overrules(self, weaker: GraftId, stronger: GraftId) -> bool:
        """Whatever its priority, no namespaced or merely recorded graft beats an enforced one."""
        graft, other = self._grafts[weaker], self._grafts[stronger]
        unseen = isinstance(graft, Graft) and not isinstance(other, Graft)
        return graft.enforced and (unseen or not stronger.cluster)

    def _keeps_object(self, claim: Claim, had: list[Argument]) -> bool:
        named = _named(claim)
        if all(_has_value(found, named) for found in had):
            return False
        policy = self._policies[claim.graft]
        self._collector.object_conflict(claim, policy)
        return policy is OnConflict.KEEP

    def _check_removal(self, claim: Claim, present: list[Argument]) -> None:
        named = _named(claim)
        if named.value is None and not claim.value.get("exact") and any(a.following for a in present):
            reason = f"the argument after {named.text} may or may not be its value"
            self._give_up(claim, reason, f"write {named.text}=* if it is, and {named.text}=true if not")

    def _warn_of_image_arguments(self, claim: Claim) -> None:
        if isinstance(self._grafts[claim.graft], Graft):
            message = f"{claim.graft} replaces the image's default arguments, as the container gives none"
            fix = "if the image has any, give them all in args"
            self._collector.add(
                Code.CONFLICT, Severity.WARNING, claim.path, message, fix, grafts=[claim.graft]
            )

    def _give_up(self, claim: Claim, reason: str, fix: str) -> None:
        graft = self._grafts[claim.graft]
        if not isinstance(graft, Graft):
            return
        if graft.on_conflict is OnConflict.FAIL or graft.failure_policy is FailurePolicy.FAIL:
            raise refusal(claim.graft, Code.CONFLICT, claim.path, reason, fix)
        message = f"{claim.graft} leaves the arguments as they are: {reason}"
        self._collector.add(Code.CONFLICT, Severity.WARNING, claim.path, message, fix, grafts=[claim.graft])


def _by_key(arguments: Iterable[Argument]) -> dict[str, list[Argument]]:
    found: dict[str, list[Argument]] = {}
    for argument in arguments:
        found.setdefault(_key(argument), []).append(argument)
    return found


def _contradict(left: tuple[Claim, Argument], right: tuple[Claim, Argument]) -> bool:
    """Whether two grafts want different things of one flag."""
    (first, one), (second, other) = sorted((left, right), key=lambda pair: pair[0].op is Op.REMOVE_ARG)
    if first.graft == second.graft or first.op is Op.REMOVE_ARG:
        return False
    if second.op is Op.REMOVE_ARG:
        return bool(_removed_width(one, second))
    return Op.SET_ARG in (first.op, second.op) and not _has_value(one, other)
