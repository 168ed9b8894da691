"""Whether a dataset may become a cache."""

from yoloprep.building.tally import Tally
from yoloprep.findings import CAUSES, Finding, describe, rejects
from yoloprep.formats.advice import advice_for
from yoloprep.model.facts import DatasetFacts
from yoloprep.model.image_names import is_video, video_of
from yoloprep.settings import Settings
from yoloprep.support.text import counted


def reason_to_fail(
    tallies: dict[str, Tally], dataset_findings: list[Finding], facts: DatasetFacts, settings: Settings
) -> str | None:
    for split, tally in tallies.items():
        if tally.rejected > settings.rejection_limit(tally.listed):
            problem = f"{tally.rejected:,} of {counted(tally.listed, 'image')} in {split} are rejected."
            way_on = "\nTo go on without them, raise --max-rejected." if tally.rejected < tally.listed else ""
            return f"{problem} {_commonest_cause(tally, facts)}{way_on}"
        if not tally.boxes and split != "test":
            return f"The {split} split has no labels at all. {_why_no_labels(tally, dataset_findings, facts)}"
    if settings.strict:
        examples = [example for tally in tallies.values() for example in tally.examples.values()]
        for finding in (*dataset_findings, *examples):
            if CAUSES[finding.code].severity != "note":
                return f"--strict allows no warning or error, and there is {_explain(finding, facts)}"
    return None


def _explain(example: Finding, facts: DatasetFacts) -> str:
    meaning = CAUSES[example.code].meaning
    return f"{example.code} ({meaning}), as in\n  {describe(example)}\n{advice_for(example, facts.origin)}"


def _commonest_cause(tally: Tally, facts: DatasetFacts) -> str:
    code = max(filter(rejects, tally.findings), key=lambda code: tally.findings[code])
    text = f"The commonest cause is {_explain(tally.examples[code], facts)}"
    if code == "class-unknown" and facts.names and tally.stated_numbers:
        lowest = min(tally.stated_numbers)
        highest = max(tally.stated_numbers)
        text += f"\nThe labels use classes {lowest} to {highest}, and there are {counted(len(facts.names), 'name')}."
        if lowest >= 1 and highest == len(facts.names):
            text += " They seem to be numbered from 1: pass --first-class 1."
    return text


def _why_no_labels(tally: Tally, dataset_findings: list[Finding], facts: DatasetFacts) -> str:
    if tally.rejected and tally.rejected >= tally.findings["label-missing"]:
        return _commonest_cause(tally, facts)
    if "label-missing" in tally.examples:
        video = video_of(str(tally.examples["label-missing"].file))
        if is_video(video):
            return (
                f"None was found for {video}. Put its gt/gt.txt, CVAT XML or YOLO text beside it. "
                "To run a model over it, give it as --test."
            )
        unread = [finding for finding in dataset_findings if finding.code in ("labels-unread", "labels-passed-over")]
        if unread:
            return f"There is {_explain(unread[0], facts)}"
        return (
            f"No label file was found for {counted(tally.findings['label-missing'], 'image')}, such as\n"
            f"  {tally.examples['label-missing'].file}\n"
            "The label of images/a.jpg is labels/a.txt, or a.txt beside it. --labels names any other folder."
        )
    if tally.examples:
        ((commonest, _),) = tally.findings.most_common(1)
        return f"The commonest finding is {_explain(tally.examples[commonest], facts)}"
    return "Every label is empty."
