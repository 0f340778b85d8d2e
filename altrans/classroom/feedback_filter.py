"""Selecting the suggestions to train on, by reward."""

from collections.abc import Sequence

from altrans.checker.checker import Checker
from altrans.checker.server.feedback import Feedback
from altrans.data.readers.essays import collapse_whitespace
from altrans.data.records import Record
from altrans.rewards.judge import Revision
from altrans.rewards.model import RewardModel

_MIN_REWARD_MARGIN = 1e-6


def filter_feedback(
    feedback: Sequence[Feedback], checker: Checker, reward_model: RewardModel
) -> list[Record]:
    """For each draft, the best suggestion whose reward exceeds those of the draft and the policy's correction.

    `offered` comes from the client and is untrusted, so `checker` also corrects each draft.
    """
    triples = dict.fromkeys(
        tuple(map(collapse_whitespace, (item.draft, item.suggestion, item.offered or item.draft)))
        for item in feedback
    )
    candidates = [
        (draft, suggestion, offered)
        for draft, suggestion, offered in triples
        if draft and suggestion not in ("", draft, offered)
    ]
    drafts = list(dict.fromkeys(draft for draft, _, _ in candidates))
    predictions = {draft: result.text for draft, result in zip(drafts, checker.correct(drafts), strict=True)}
    pairs = list(
        dict.fromkeys((draft, text) for draft, *texts in candidates for text in (*texts, predictions[draft]))
    )
    # The records have no corrections, or the reference judge would treat the suggestion as ground truth.
    scores = reward_model.score_revisions([Revision(Record(draft), text) for draft, text in pairs])
    rewards = {pair: score.total for pair, score in zip(pairs, scores, strict=True)}
    improvements = sorted(
        (rewards[draft, suggestion], draft, suggestion)
        for draft, suggestion, offered in candidates
        if rewards[draft, suggestion] - _MIN_REWARD_MARGIN
        > max(0, rewards[draft, offered], rewards[draft, predictions[draft]])
    )
    best_suggestions = {draft: suggestion for _, draft, suggestion in improvements}
    return [Record(draft, (suggestion,)) for draft, suggestion in best_suggestions.items()]
