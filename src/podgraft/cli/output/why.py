"""Prints the answer of `why` about one workload: a line for each stage, then the findings."""

from collections.abc import Iterator
from textwrap import wrap
from typing import TextIO

from msgspec.structs import replace

from podgraft.cli.output.report import format_finding, has_problems
from podgraft.cli.output.terminal import paint, safe, width
from podgraft.diagnose.why.inputs import WhyInputs
from podgraft.diagnose.why.stages import Answer, Stage, StageResult
from podgraft.kube.objects import controller_of, display_name

# The sign, the sign for a terminal that is not UTF-8, and the colour.
_MARKS = {
    StageResult.SOUND: ("✓", "+", "green"),
    StageResult.BROKEN: ("✗", "x", "red"),
    StageResult.DOUBTFUL: ("!", "!", "yellow"),
    StageResult.UNDER_WAY: ("~", "~", "cyan"),
    StageResult.NONE: ("·", ".", "dim"),
}
_NAME_COLUMNS = 14


def print_answer(inputs: WhyInputs, answer: Answer, stream: TextIO) -> None:
    subject = display_name(inputs.workload)
    heading = (
        subject
        if inputs.pod in (None, inputs.workload)
        else f"{display_name(inputs.pod or {})}, of {subject}"
    )
    if (owner := controller_of(inputs.workload)) and inputs.workload["kind"] == "Pod":
        heading += f", owned by {owner['kind']}/{owner['name']}"
    if inputs.variable:
        heading += f": {inputs.variable} in container {inputs.container}"
    blocks = [
        [paint(safe(heading), "bold", stream)],
        [line for stage in answer.stages for line in _stage(stage, stream)],
        [
            line
            for verdict, field, text in answer.definitions
            for line in _hanging(f"    {verdict:<7}{field:<8}", 19, text, stream)
        ],
        # The heading already names the workload.
        *(
            [format_finding(replace(found, object="") if found.object == subject else found, stream)]
            for found in answer.findings
        ),
    ]
    if not has_problems(answer.findings):
        blocks.append([_all_clear(inputs, answer)])
    print("\n\n".join("\n".join(block) for block in blocks if block), file=stream)


def _all_clear(inputs: WhyInputs, answer: Answer) -> str:
    if any(stage.mark is StageResult.UNDER_WAY for stage in answer.stages):
        return "No fault found so far: the pods are on their way."
    return "No fault found in what could be checked." if inputs.gaps else "No fault found."


def _stage(stage: Stage, stream: TextIO) -> Iterator[str]:
    sign, plain, colour = _MARKS[stage.mark]
    sign = sign if (stream.encoding or "").lower().startswith("utf") else plain
    lead = f"  {paint(f'{sign} {stage.name:<{_NAME_COLUMNS}}', colour, stream)}"
    indent = _NAME_COLUMNS + 4
    for line in stage.lines:
        yield from _hanging(lead, indent, line, stream)
        lead = " " * indent


def _hanging(lead: str, indent: int, text: str, stream: TextIO) -> Iterator[str]:
    columns, text = width(stream), safe(text)
    lines = wrap(text, max(columns - indent, 20), break_on_hyphens=False) if columns else [text]
    for number, line in enumerate(lines):
        yield (" " * indent if number else lead) + line
