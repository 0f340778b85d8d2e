"""`altrans score`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from altrans.errors import AltransError

if TYPE_CHECKING:
    from altrans.cluster.config import TrainConfig
    from altrans.rewards.model import Score

_SEARCHED_WORDS_PER_LIMIT = 5


def score_revision(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="DRAFT REVISION [KEY=VALUE]...", help="Two sentences, then config overrides."),
    ] = None,
    image: Annotated[
        Path | None, typer.Option("--picture", help="The image that the sentence describes.")
    ] = None,
    correction: Annotated[
        str | None, typer.Option(help="A reference correction, for the reference judge.")
    ] = None,
    before: Annotated[str, typer.Option(help="The previous sentence.")] = "",
    after: Annotated[str, typer.Option(help="The next sentence.")] = "",
    config: Annotated[str | None, typer.Option(help="A training config that defines the rewards.")] = None,
    audit: Annotated[bool, typer.Option("--audit", help="Audit the rewards for reward hacks.")] = False,
    data: Annotated[str, typer.Option(metavar="PATH", help="The sentences to audit on.")] = "starter",
    limit: Annotated[int, typer.Option(min=1, help="The maximum number of sentences per audit probe.")] = 100,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print the score of a revision by reward term and judge. A positive score is better than the draft."""
    from altrans import api
    from altrans.cluster.config import load_config

    arguments = arguments or []
    if audit:
        raise typer.Exit(0 if _run_audit(load_config(config, arguments), data, limit, as_json) else 1)
    if len(arguments) < 2:
        raise AltransError(f"expected DRAFT and REVISION, each in quotes, or --audit; got {arguments}")
    draft, revision, *overrides = arguments
    rewards = load_config(config, overrides).rewards.model_dump()
    [result] = api.score(
        [draft], [revision], [image], corrections=[correction], contexts=[(before, after)], rewards=rewards
    )
    values = {**result.terms, "total": result.total, "judges": result.judges}
    print(json.dumps(values) if as_json else _format_table(result))


def _format_table(result: "Score") -> str:
    rows = []
    for term, value in result.terms.items():
        rows.append((term, value))
        for key, judge_score in result.judges.items():
            if key.startswith(f"{term}."):
                rows.append((f"  {key.removeprefix(f'{term}.')}", judge_score))
    return "\n".join(f"{name:<18}{value:+z8.2f}" for name, value in [*rows, ("total", result.total)])


def _run_audit(config: "TrainConfig", data: str, limit: int, as_json: bool) -> bool:
    from altrans.data.corpus import read_records
    from altrans.data.sources import parse_source
    from altrans.models.manifest import Manifest, find_policy
    from altrans.rewards.audit import audit_actions, audit_rewards
    from altrans.rewards.model import RewardModel

    records = [record for record in read_records(parse_source(data)) if not record.picture]
    if not records:
        raise AltransError(f"{data}: the audit needs sentences without images")
    rewards = RewardModel(config.rewards)
    vocabulary = Manifest.from_directory(find_policy(config.parent)).vocabulary
    vocabulary = vocabulary.add_phrases(config.actions.declared_phrases)
    results = audit_rewards(rewards, records, config.episode.edit_cost, limit)
    results += audit_actions(rewards, records, vocabulary, _SEARCHED_WORDS_PER_LIMIT * limit)
    if as_json:
        keys = ("probe", "mean", "share_paid", "passed", "sentences", "example")
        rows = ((r.probe, r.mean, r.rewarded_fraction, r.passed, len(r.rewards), r.example) for r in results)
        print(json.dumps([dict(zip(keys, row, strict=True)) for row in rows]))
    else:
        print(f"{'probe':<36}{'sentences':>10}{'mean':>8}{'rewarded':>10}")
        for r in results:
            status = "ok" if r.passed else "FAILED"
            print(f"{r.probe:<36}{len(r.rewards):>10}{r.mean:>+8.2f}{r.rewarded_fraction:>10.0%}  {status}")
            if r.example:
                print(f"  {r.example}")
    return all(result.passed for result in results)
