"""`altrans verifier`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from altrans.errors import AltransError
from altrans.files import check_output_path, write_output

if TYPE_CHECKING:
    from altrans.data.corpus import Corpus
    from altrans.data.licenses import License

DataArgument = Annotated[
    list[str], typer.Argument(help="Corrected text outside the proposer's training data.")
]
ProposerOption = Annotated[
    str, typer.Option(metavar="POLICY|RUN", help="The policy that proposes the edits.")
]
OutputOption = Annotated[Path, typer.Option("--out", metavar="FILE", help="The new file to write.")]
SentencesOption = Annotated[int, typer.Option("--sentences", min=1, help="The maximum sample size.")]


def train_verifier(
    data: DataArgument,
    proposer: ProposerOption,
    output_path: OutputOption,
    max_sentences: SentencesOption = 50_000,
    epochs: Annotated[float, typer.Option(min=0.01, help="Passes over the proposed edits.")] = 1.0,
) -> None:
    """Train an edit verifier, for use as a grammar judge."""
    policy_directory, corpus, license = load_unseen_corpus(data, proposer, output_path)

    from altrans.agents.phase import PhaseConfig
    from altrans.agents.policy import Policy
    from altrans.agents.reward_fitting.verifier_training import VerifierTrainer
    from altrans.cluster.reporting.progress import show_progress
    from altrans.console import create_console
    from altrans.models.device import select_device

    policy = Policy.from_directory(policy_directory, select_device())
    trainer = VerifierTrainer(policy, corpus, max_sentences, license)
    with show_progress(create_console(), "verifier") as update_progress:
        for position in trainer.iter_steps(PhaseConfig(epochs=epochs, learning_rate=5e-4)):
            update_progress(position, {})
    with write_output(output_path) as temporary_path:
        trainer.verifier.save_to_file(temporary_path)
    print(trainer.format_validation_report())
    print(f"Use it with rewards.grammar.judges.verifier.options.model={output_path}")


def load_unseen_corpus(data: list[str], proposer: str, output_path: Path) -> tuple[Path, "Corpus", "License"]:
    """Returns the proposer's directory, the corpus, and the license of a judge that is trained from both."""
    from altrans.data.corpus import load_corpus
    from altrans.data.licenses import get_strictest_license
    from altrans.data.sources import parse_source
    from altrans.models.manifest import Manifest, find_policy

    check_output_path(output_path)
    policy_directory, corpus = find_policy(proposer), load_corpus([parse_source(source) for source in data])
    provenance = Manifest.from_directory(policy_directory).provenance
    training_sources = {entry.name for entry in provenance if entry.role == "data"}
    if overlap := [source.name for source in corpus.sources if source.name in training_sources]:
        raise AltransError(
            f"--proposer {proposer} trained on {overlap[0]}, so its errors there are atypical: use other data"
        )
    licenses = [source.license for source in corpus.sources] + [entry.license for entry in provenance]
    return policy_directory, corpus, get_strictest_license(licenses)
