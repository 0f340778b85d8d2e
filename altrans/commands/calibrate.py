"""`altrans calibrate`."""

import pkgutil
from typing import Annotated, Literal

import typer

from altrans.commands.verifier import (
    DataArgument,
    OutputOption,
    ProposerOption,
    SentencesOption,
    load_unseen_corpus,
)
from altrans.files import write_output


def calibrate_judge(
    data: DataArgument,
    proposer: ProposerOption,
    output_path: OutputOption,
    max_sentences: SentencesOption = 2000,
    judge: Annotated[Literal["masked_lm", "causal_lm"], typer.Option(help="The judge to fit.")] = "masked_lm",
    model: Annotated[str | None, typer.Option(help="Its language model, if not the default.")] = None,
) -> None:
    """Calibrate a language-model judge to the edits that your own annotators make."""
    policy_directory, corpus, license = load_unseen_corpus(data, proposer, output_path)

    from altrans.agents.policy import Policy
    from altrans.agents.reward_fitting.calibration import extract_human_edits, fit_calibration_table
    from altrans.agents.reward_fitting.edit_candidates import propose_labeled_edits, sample_corrected_records
    from altrans.models.device import select_device
    from altrans.rewards.calibration import Calibration
    from altrans.rewards.config import BUILTIN_JUDGES

    records = sample_corrected_records(corpus.records, max_sentences)
    proposals = propose_labeled_edits(Policy.from_directory(policy_directory, select_device()), records)
    fluency_judge = pkgutil.resolve_name(BUILTIN_JUDGES[judge])(**{"model": model} if model else {})
    table = fit_calibration_table(fluency_judge, proposals, extract_human_edits(records))
    calibration = Calibration(judge=judge, terms=license, kinds=table)
    with write_output(output_path) as temporary_path:
        temporary_path.write_text(calibration.model_dump_json(indent=1) + "\n", "utf-8")
    print(f"Fitted on {len(proposals):,} proposed edits in {len(records):,} sentences.")
    print(f"Use it with rewards.grammar.judges.{judge}.options.calibration={output_path}")
