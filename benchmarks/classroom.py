"""Evaluate the class report against trivial baselines, or with --fit, fit its coefficients.

    python benchmarks/classroom.py DATA [--only style|coherence|edits|time]... [--fit] [--cache DIR]

DATA contains wi/, clear/ and ellipse/. Fitting reads only training splits and prints validation metrics.
Only `style` and `edits` depend on the shipped policy.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from csv_tables import read_table
from joblib import Memory
from scipy.stats import pearsonr, rankdata
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict

import altrans
from altrans.classroom.report import style
from altrans.classroom.report.annotations import annotate_edits
from altrans.classroom.report.coefficients import COEFFICIENTS_DIRECTORY, FORMAT_VERSION, load_coefficients
from altrans.classroom.report.coherence import ParagraphFeatures, score_coherence
from altrans.classroom.report.embeddings import embed_sentence, load_encoder
from altrans.classroom.report.findings import Essay
from altrans.classroom.report.prose import count_words, extract_sentences
from altrans.classroom.report.recommendations import (
    PRIOR_EDIT_COUNT,
    RECOMMENDATION_COUNT,
    TIPS,
    recommend_error_kinds,
    select_exercises,
)
from altrans.data.readers.m2 import read_m2
from altrans.data.readers.text_io import read_json_values
from altrans.data.records import Record
from altrans.data.splits import select_held_out_groups
from altrans.models.manifest import compute_policy_version, find_policy
from altrans.text.alignment import split_word_texts
from altrans.text.edits import TextEdit, apply_edits
from altrans.text.entity_graph import compute_mean_out_degree

ERRANT_TYPE_TO_KIND = {
    "SPELL": "spelling", "ORTH": "capitals", "PUNCT": "punctuation", "NOUN:POSS": "apostrophe",
    "CONTR": "apostrophe", "DET": "determiner", "PREP": "preposition", "PART": "preposition",
    "NOUN:NUM": "noun_number", "NOUN:INFL": "noun_number", "VERB:SVA": "agreement", "VERB:FORM": "verb_form",
    "VERB:INFL": "verb_form", "VERB:TENSE": "verb_tense", "MORPH": "word_form", "ADJ:FORM": "word_form",
    "PRON": "pronoun", "WO": "word_order",
}  # fmt: skip
ERRANT_OPERATION_TO_KIND = {"M": "missing_word", "U": "extra_word", "R": "word_choice"}
"""Fallback for types missing from `ERRANT_TYPE_TO_KIND`."""

EXERCISE_PRECISION = 0.85
"""Target on held-out writers: the required 0.80 plus a margin for sampling error."""


def load_wi(data_directory, split, levels="ABC"):
    paths = [data_directory / f"wi/json/{level}.{split}.json" for level in levels]
    essays = [essay for path in paths for _, essay in read_json_values(path)]
    return [essay | {"writer": str(essay.get("userid") or essay["id"])} for essay in essays]


def load_wi_train(data_directory, levels="ABC"):
    """W&I train, excluding writers who also appear in dev."""
    dev_writers = {essay["writer"] for essay in load_wi(data_directory, "dev")}
    return [essay for essay in load_wi(data_directory, "train", levels) if essay["writer"] not in dev_writers]


def load_wi_held_out(data_directory):
    """The part of `load_wi_train` by writers whom policy training holds out."""
    records = [Record("", group=essay["writer"]) for essay in load_wi(data_directory, "train")]
    writers = select_held_out_groups([records], 0.05)
    return [essay for essay in load_wi_train(data_directory) if essay["writer"] in writers]


def predict_edits(texts, _policy_version):
    """`_policy_version` is only part of the cache key."""
    return [result.edits for result in altrans.load().correct(texts)]


def add_predictions(essays, cache):
    texts = [essay["text"] for essay in essays]
    predictions = cache(predict_edits)(texts, compute_policy_version(find_policy(None)))
    return [essay | {"predicted_edits": edits} for essay, edits in zip(essays, predictions, strict=True)]


def sample_items(items, count):
    return random.Random(0).sample(items, min(count, len(items)))


def format_percentage(values, weights=None):
    """The weighted mean with its 95% bootstrap interval."""
    values, weights = np.array(values, float), np.ones(len(values)) if weights is None else weights
    indices = np.random.default_rng(0).integers(len(values), size=(2000, len(values)))
    low, high = np.percentile(np.average(values[indices], 1, weights[indices]), [2.5, 97.5])
    return f"{100 * np.average(values, weights=weights):.1f} ({100 * low:.1f} to {100 * high:.1f})"


def save_coefficients(name, fitted_on, **model):
    rounded = json.loads(json.dumps(model), parse_float=lambda number: float(f"{float(number):.4g}"))
    content = {"format": FORMAT_VERSION, "fitted_on": fitted_on, "terms": "non-commercial"} | rounded
    (COEFFICIENTS_DIRECTORY / f"{name}.json").write_text(
        json.dumps(content, ensure_ascii=False) + "\n", "utf-8"
    )
    load_coefficients.cache_clear()


# Style


def iter_style_samples(essays):
    """Yield (passage, is_level_c, essay) for levels A and C, truncated so that length cannot leak the label."""
    for essay in essays:
        passage, remaining = [], style.PASSAGE_WORDS
        for sentence in extract_sentences(essay["text"]):
            if remaining > 0:
                words = list(re.finditer(r"\S+", essay["text"][sentence.start : sentence.end]))[:remaining]
                text = " ".join(word[0] for word in words)
                passage.append(sentence._replace(text=text, end=sentence.start + words[-1].end()))
                remaining -= len(words)
        if remaining == 0 and essay["cefr"][0] != "B":
            yield passage, essay["cefr"][0] == "C", essay


def extract_style_features(passages):
    return [style.extract_features(tuple(sentence.text for sentence in passage)) for passage in passages]


def fit_style(data_directory, cache):
    """The policy was trained on most of W&I train, so the edit rate's weight is fitted on held-out writers."""
    held_out = add_predictions(load_wi_held_out(data_directory), cache)
    held_out_writers = {essay["writer"] for essay in held_out}
    train = [
        essay for essay in load_wi_train(data_directory, "AC") if essay["writer"] not in held_out_writers
    ]
    passages, labels, _ = zip(*iter_style_samples(train), strict=True)
    vectorizer = DictVectorizer(sparse=False)
    values = vectorizer.fit_transform(extract_style_features(passages))
    mean, std = values.mean(0), values.std(0)
    values = style.standardize_features(values, mean, std)
    text_model = LogisticRegression(alpha=10, class_weight="balanced")
    # Drop features whose weight opposes their marginal correlation: they would give misleading explanations.
    signs, selected = np.sign(values[np.array(labels)].mean(0)), np.arange(len(mean))
    while not (
        mask := np.sign(text_model.fit(values[:, selected], labels).coef_[0]) == signs[selected]
    ).all():
        selected = selected[mask]

    samples = [
        (p, essay) for essay in held_out for p in style.split_passages(extract_sentences(essay["text"]))
    ]
    passages, essays = zip(*samples, strict=True)
    labels = np.array([essay["cefr"][:2] >= "B2" for essay in essays])
    values = style.standardize_features(vectorizer.transform(extract_style_features(passages)), mean, std)
    rates = np.array(
        [style.compute_edit_rate(passage, essay["predicted_edits"]) for passage, essay in samples]
    )
    inputs = np.column_stack(
        [
            values[:, selected] @ text_model.coef_[0],
            style.standardize_features(rates, rates.mean(), rates.std()),
        ]
    )
    model = LogisticRegression(class_weight="balanced")
    predictions = cross_val_predict(
        model, inputs, labels, groups=[e["writer"] for e in essays], cv=GroupKFold(5)
    )
    is_a_or_c = np.array([essay["cefr"][0] != "B" for essay in essays])
    accuracy = balanced_accuracy_score(labels[is_a_or_c], predictions[is_a_or_c])
    print(f"style, {is_a_or_c.sum()} held-out passages of levels A and C: {accuracy:.1%}")
    text_weight, edit_rate_weight = model.fit(inputs, labels).coef_[0]
    weights = zip(selected, text_weight * text_model.coef_[0], strict=True)
    features = {vectorizer.feature_names_[i]: [mean[i], std[i], weight] for i, weight in weights}
    features["errors"] = [rates.mean(), rates.std(), edit_rate_weight]
    save_coefficients("style", "W&I train", bias=model.intercept_[0], features=features)


def evaluate_style(data_directory, cache):
    def compute_word_lengths(passages):
        return [[np.mean([len(word) for s in passage for word in s.text.split()])] for passage in passages]

    train, train_labels, _ = zip(*iter_style_samples(load_wi_train(data_directory, "AC")), strict=True)
    baseline = LogisticRegression(class_weight="balanced").fit(compute_word_lengths(train), train_labels)
    samples = list(iter_style_samples(add_predictions(load_wi(data_directory, "dev"), cache)))
    passages, labels, _ = zip(*samples, strict=True)
    systems = {
        "style": [style.score_style(p, essay["predicted_edits"]).score > 0.5 for p, _, essay in samples],
        "word length alone": baseline.predict(compute_word_lengths(passages)),
        "always A": [False] * len(passages),
    }
    print(f"Style: balanced accuracy on {len(passages)} W&I dev samples, {sum(labels)} of level C")
    class_weights = np.where(labels, 0.5 / np.mean(labels), 0.5 / (1 - np.mean(labels)))
    for name, predictions in systems.items():
        print(f"  {name}: {format_percentage(np.equal(labels, predictions), class_weights)}")


# Coherence


def sample_paragraphs(texts, count, max_per_text=1):
    """Paragraphs of 4 to 12 distinct sentences."""
    paragraphs = []
    for text in sample_items(texts, len(texts)):
        candidates = ([sentence.text for sentence in extract_sentences(line)] for line in text.split("\n"))
        paragraphs += sample_items([p for p in candidates if 4 <= len(p) == len(set(p)) <= 12], max_per_text)
        if len(paragraphs) >= count:
            break
    return paragraphs[:count]


def load_clear(data_directory, split):
    """Every third title is in the "dev" split."""
    texts = [text for _, text in read_json_values(data_directory / "clear/clear_open.jsonl")]
    dev_titles = set(sorted({text["title"] for text in texts})[::3])
    return ["\n".join(t["paragraphs"]) for t in texts if (t["title"] in dev_titles) == (split == "dev")]


def sample_permutations(size, count, rng):
    orders = (rng.permutation(size) for _ in range(10 * count))
    return [order for order in orders if (order != np.arange(size)).any()][:count]


def embed_paragraphs(paragraphs):
    return {sentence: embed_sentence(sentence) for paragraph in paragraphs for sentence in paragraph}


def iter_order_features(paragraphs, embed):
    """For each paragraph, yield the features of its original order followed by those of six permutations."""
    rng = np.random.default_rng(0)
    for paragraph in paragraphs:
        orders = (np.arange(len(paragraph)), *sample_permutations(len(paragraph), 6, rng))
        yield list(map(ParagraphFeatures(paragraph, embed).compute_features, orders))


def fit_ranking_weights(differences):
    rows = differences.reshape(-1, differences.shape[-1])
    signs = np.resize(np.float32([1, -1]), len(rows))
    return LogisticRegression(alpha=1000, fit_intercept=False).fit(rows * signs[:, None], signs).coef_[0]


def fit_coherence(data_directory, cache):
    clear = sample_paragraphs(load_clear(data_directory, "train"), 1500, max_per_text=3)
    wi_texts = [essay["text"] for essay in load_wi_train(data_directory)]
    paragraphs = clear + sample_paragraphs(wi_texts, 4000, max_per_text=4)
    rows = list(iter_order_features(paragraphs, cache(embed_paragraphs)(paragraphs).get))
    support = Counter(name for original, *_ in rows for name in original)
    shapes = {name: np.shape(value) for original, *_ in rows for name, value in original.items()}
    names = [name for name in shapes if support[name] >= 0.05 * len(paragraphs)]  # Drops rare subgraphs.
    values = np.array([[np.hstack([f.get(n, 0) for n in names], dtype="f4") for f in row] for row in rows])
    differences = values[:, :1] - values[:, 1:]  # [paragraphs, permutations, features]
    offsets = np.cumsum([np.prod(shapes[name], dtype=int) for name in names])[:-1]
    # A vector feature has a single scale, and is regularized more strongly than a scalar feature.
    variances = np.split(differences.var((0, 1)), offsets)
    scale = np.hstack(
        [np.full(len(v), (0.3 if len(v) > 1 else 1) / np.sqrt(v.mean()), "f4") for v in variances]
    )
    differences *= scale

    is_validation = np.arange(len(paragraphs)) // 10 % 4 == 0
    is_correct = differences[is_validation] @ fit_ranking_weights(differences[~is_validation]) > 0
    accuracies = (f"{part.mean():.1%}" for part in np.split(is_correct, [is_validation[: len(clear)].sum()]))
    print(f"coherence, a quarter of {len(paragraphs)} paragraphs (CLEAR, W&I):", *accuracies)
    fitted = zip(names, np.split(fit_ranking_weights(differences) * scale, offsets), strict=True)
    weights = {name: weight.reshape(shapes[name]).tolist() for name, weight in fitted}
    save_coefficients("coherence", "W&I train; two thirds of CLEAR", weights=weights)


def evaluate_coherence(data_directory, cache):
    datasets = {
        "CLEAR": load_clear(data_directory, "dev"),
        "W&I dev": [essay["text"] for essay in load_wi(data_directory, "dev")],
    }
    for name, texts in datasets.items():
        paragraphs = sample_paragraphs(texts, 200)
        evaluate_order_discrimination(name, paragraphs, cache(embed_paragraphs)(paragraphs).get)
    evaluate_cohesion_correlation(data_directory, cache)


def evaluate_order_discrimination(dataset_name, paragraphs, embed):
    rng = np.random.default_rng(0)
    variants = [
        [p, *([p[i] for i in order] for order in sample_permutations(len(p), 3, rng))] for p in paragraphs
    ]
    systems = {
        "coherence": lambda paragraph: ParagraphFeatures(paragraph, embed).score_order(),
        "entity graph alone": lambda paragraph: compute_mean_out_degree(paragraph, "syntactic"),
    }
    print(f"Coherence: original ranked above a permutation, {len(paragraphs)} of {dataset_name} (chance: 50)")
    for name, score_paragraph in systems.items():
        scores = np.array([list(map(score_paragraph, row)) for row in variants])
        accuracies = (np.sign((scores[:, :1] - scores[:, 1:]).round(9)).mean(1) + 1) / 2
        print(f"  {name}: {format_percentage(accuracies)}")
    spliced = (first[:3] + second[-3:] for first, second in zip(paragraphs, paragraphs[::-1], strict=True))
    is_correct = [ParagraphFeatures(p, embed).score_transitions().argmin() == 2 for p in spliced]
    print(
        f"  weakest link at the boundary of two spliced texts: {format_percentage(is_correct)} (chance: 20)"
    )


def score_texts(texts, _coefficients):
    """`_coefficients` is only part of the cache key."""
    return [score_coherence(extract_sentences(text)) for text in texts]


def evaluate_cohesion_correlation(data_directory, cache):
    rows = sample_items(read_table(data_directory / "ellipse/essays.csv"), 200)
    results = cache(score_texts)([row["full_text"] for row in rows], load_coefficients("coherence"))
    values = [
        (
            count_words(row["full_text"]),
            float(row["Cohesion"]),
            result.score,
            compute_mean_out_degree([s.text for s in extract_sentences(row["full_text"])], "syntactic"),
        )
        for row, result in zip(rows, results, strict=True)
        if result
    ]
    length, *columns = rankdata(values, axis=0).T
    cohesion, *scores = (ranks - np.polyval(np.polyfit(length, ranks, 1), length) for ranks in columns)
    print(f"Coherence: Spearman with cohesion scores, controlling for length, {len(length)} ELLIPSE essays")
    for name, residuals in zip(("coherence", "entity graph alone"), scores, strict=True):
        result = pearsonr(cohesion, residuals)
        print("  {}: {:.2f} ({:.2f} to {:.2f})".format(name, result.statistic, *result.confidence_interval()))
    print(f"  length alone: {pearsonr(length, columns[0]).statistic:.2f}")


# Recommendations and exercises


def count_gold_kinds(data_directory, split):
    """Map each essay id to its gold edit counts by kind. The M2 sentences are in essay order."""
    paths = sorted((data_directory / "wi/m2").glob(f"*.{split}.*.m2"))
    sentences = (sentence for path in paths for sentence in read_m2(path))
    counts = defaultdict(Counter)
    for essay in load_wi(data_directory, split):
        remaining_letters = len(re.findall("[A-Za-z]", essay["text"]))
        while remaining_letters > 0:
            sentence = next(sentences)
            remaining_letters -= len(re.findall("[A-Za-z]", "".join(sentence.tokens)))
            edits = (edit for edit in sentence.edits[0] if not edit.is_uncorrected)
            counts[essay["id"]].update(classify_gold_edit(edit, sentence.tokens) for edit in edits)
        assert remaining_letters == 0, f"the M2 and JSON files are misaligned at essay {essay['id']}"
    return counts


def classify_gold_edit(edit, tokens):
    operation, errant_type = edit.type.split(":", 1)
    words = {word.lower() for word in (*tokens[edit.start : edit.end], *edit.correction.split())}
    if errant_type == "DET" and words <= {"a", "an", "the"}:
        return "article"
    return ERRANT_TYPE_TO_KIND.get(errant_type) or ERRANT_OPERATION_TO_KIND[operation]


class WriterSample(NamedTuple):
    annotations: list
    gold_counts: Counter
    correct_ids: set


def group_by_writer(essays, gold_counts):
    writers = defaultdict(lambda: WriterSample([], Counter(), set()))
    for index, essay in enumerate(essays):
        text, edits, writer = essay["text"], essay["predicted_edits"], writers[essay["writer"]]
        analyzed = Essay(student="", date=None, file="", text=text, edits=edits, coherence=None)
        annotations = list(annotate_edits(index, analyzed))
        writer.annotations.extend(annotations)
        writer.gold_counts.update(gold_counts[essay["id"]])
        writer.correct_ids.update(a.id for a in annotations if is_correct_edit(a.edit, essay))
    return list(writers.values())


def is_correct_edit(predicted, essay):
    """Whether `predicted` yields the same words as one gold edit. Gold replacements may lack spaces."""
    low, high = max(predicted.start - 80, 0), predicted.end + 80

    def apply_edit(edit):
        return split_word_texts(apply_edits(essay["text"][low:high], [edit.shift_by(-low)]))

    return any(
        apply_edit(predicted) == apply_edit(TextEdit(start, end, replacement))
        for start, end, text in essay["edits"][0][1]
        if text is not None and low <= start and end <= high
        for replacement in (text, f" {text} ")
    )


def fit_edits(data_directory, cache):
    essays = add_predictions(load_wi_held_out(data_directory), cache)
    writers = group_by_writer(essays, count_gold_kinds(data_directory, "train"))
    labels = np.array([a.id in writer.correct_ids for writer in writers for a in writer.annotations])
    vectorizer = DictVectorizer(sparse=False)
    values = vectorizer.fit_transform([a.features for writer in writers for a in writer.annotations])
    model = LogisticRegression(fit_intercept=False)
    probabilities = cross_val_predict(model, values, labels, cv=KFold(5), method="predict_proba")[:, 1]
    threshold = min(p for p in probabilities if labels[probabilities >= p].mean() >= EXERCISE_PRECISION)
    missed = sum((w.gold_counts - Counter(a.edit.kind for a in w.annotations) for w in writers), Counter())
    edit_count = sum(len(writer.annotations) + PRIOR_EDIT_COUNT for writer in writers)
    save_coefficients(
        "edits",
        "W&I train, held-out writers",
        weights=dict(zip(vectorizer.feature_names_, model.fit(values, labels).coef_[0], strict=True)),
        min_exercise_probability=threshold,
        missed_per_edit={kind: count / edit_count for kind, count in missed.most_common()},
    )
    print_edit_metrics("W&I train, held out (the fitting set)", writers, data_directory)


def evaluate_edits(data_directory, cache):
    essays = add_predictions(load_wi(data_directory, "dev"), cache)
    print_edit_metrics(
        "W&I dev", group_by_writer(essays, count_gold_kinds(data_directory, "dev")), data_directory
    )


def compute_top_k_precision(kinds, gold_counts):
    """The fraction of `RECOMMENDATION_COUNT` kinds among as many most frequent gold kinds, including ties."""
    min_count = gold_counts.most_common(RECOMMENDATION_COUNT)[-1][1]
    return sum(gold_counts[kind] >= min_count for kind in kinds) / RECOMMENDATION_COUNT


def print_edit_metrics(dataset_name, writers, data_directory):
    train = [c for c in count_gold_kinds(data_directory, "train").values() if len(c) >= RECOMMENDATION_COUNT]
    ranked_kinds = sorted(TIPS, key=lambda kind: -sum(compute_top_k_precision([kind], c) for c in train))
    fixed_kinds = ranked_kinds[:RECOMMENDATION_COUNT]
    eligible = [writer for writer in writers if len(writer.gold_counts) >= RECOMMENDATION_COUNT]
    personalized = [
        compute_top_k_precision([r.kind for r in recommend_error_kinds(w.annotations)], w.gold_counts)
        for w in eligible
    ]
    baseline = [compute_top_k_precision(fixed_kinds, writer.gold_counts) for writer in eligible]
    print(
        f"Recommendations among the three most frequent gold kinds: {len(eligible)} writers of {dataset_name}"
    )
    print(f"  per student: {format_percentage(personalized)}")
    print(f"  fixed list ({', '.join(fixed_kinds)}): {format_percentage(baseline)}")
    print(f"  difference: {format_percentage(np.subtract(personalized, baseline))}")
    subsets = {
        "exercises": [select_exercises(w.annotations, recommend_error_kinds(w.annotations)) for w in writers],
        "all edits": [writer.annotations for writer in writers],
    }
    for name, by_writer in subsets.items():
        is_correct = [
            a.id in w.correct_ids for w, subset in zip(writers, by_writer, strict=True) for a in subset
        ]
        coverage = f"{sum(map(bool, by_writer))} of {len(writers)} writers"
        print(
            f"Precision of {name}: {format_percentage(is_correct)}; {len(is_correct)} edits, for {coverage}"
        )


# Time


def measure_time(data_directory, _cache):
    """Uses the shortest essays, where start-up cost matters most. Each command is a new process."""
    texts = sorted((essay["text"] for essay in load_wi(data_directory, "dev")), key=len)[:100]
    altrans.load()  # Excludes model export and download from both timings.
    load_encoder()
    with tempfile.TemporaryDirectory() as directory:
        for index, text in enumerate(texts):
            Path(directory, f"{index}.txt").write_text(text, "utf-8")
        print(f"Time for {len(texts)} essays of {sum(map(count_words, texts)):,} words in total")
        correct_times = time_command("correct", directory)
        report_times = time_command("report", directory, "--out", f"{directory}/out")
    for name, correct_s, report_s in zip(("CPU", "wall"), correct_times, report_times, strict=True):
        print(
            f"  {name}: correct {correct_s:.1f} s, report {report_s:.1f} s, ratio {report_s / correct_s:.2f}"
        )


def time_command(*arguments):
    start_times = os.times()
    subprocess.run([sys.executable, "-m", "altrans", *arguments], check=True, stdout=subprocess.DEVNULL)
    _, _, user_s, system_s, wall_s = np.subtract(os.times(), start_times)
    return user_s + system_s, wall_s


FIT_STEPS = {"style": fit_style, "coherence": fit_coherence, "edits": fit_edits}
EVALUATION_STEPS = {
    "style": evaluate_style,
    "coherence": evaluate_coherence,
    "edits": evaluate_edits,
    "time": measure_time,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", action="append", choices=EVALUATION_STEPS)
    parser.add_argument("--fit", action="store_true", help="fit the coefficients instead of evaluating")
    parser.add_argument("--cache", type=Path, help="cache directory for corrections and embeddings")
    options = parser.parse_args()
    cache = Memory(options.cache, verbose=0).cache
    for name, run_step in (FIT_STEPS if options.fit else EVALUATION_STEPS).items():
        if not options.only or name in options.only:
            run_step(options.data, cache)


if __name__ == "__main__":
    main()
