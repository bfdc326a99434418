"""Score every model of a zoo, doing only what the cache lacks."""

from collections.abc import Sequence
from dataclasses import dataclass

from mmdet_omdet.errors import UserError
from mmdet_omdet.progress import progress
from mmdet_omdet.ranking.model_scores import ModelScores, read_scores, score_model
from mmdet_omdet.ranking.processes import Processes
from mmdet_omdet.ranking.result import Skipped
from mmdet_omdet.ranking.sample import Sample
from mmdet_omdet.ranking.stored_features import CACHE
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.identity import fingerprint


@dataclass(frozen=True)
class ZooScores:
    """The models that were scored and those that could not be, each in the zoo's order."""

    scored: list[tuple[ZooEntry, ModelScores]]
    skipped: list[Skipped]


def score_zoo(
    entries: Sequence[ZooEntry],
    sample: Sample,
    processes: Processes,
    device: str | None = None,
    with_knas: bool = False,
) -> ZooScores:
    """All processes get the same result. It is an error if no model is left."""
    with processes.connected():
        fingerprints, reasons = _identify(entries, processes)
        # Two entries with the same weights and config are one piece of work.
        models = {
            fingerprints[entry.name]: entry for entry in entries if entry.name in fingerprints
        }
        # All must agree on what is left to do, so each entry is read by one of them.
        asked = processes.share([*models])
        stored = processes.merge({key: read_scores(key, sample, with_knas) for key in asked})
        pending = {key: entry for key, entry in models.items() if stored[key] is None}
        failures: dict[str, str] = {}
        if pending:
            # Imported here, so that a repeated run needs no torch.
            from mmdet_omdet.ranking.features.computing import store_features

            with CACHE.relied_on():
                failures = processes.merge(store_features(pending, sample, processes, device))
                ready = processes.share([key for key in pending if key not in failures])
                own = progress(ready, 'Scores', disable=not processes.is_first)
                stored |= processes.merge({key: score_model(key, sample, with_knas) for key in own})

    result = ZooScores([], [])
    for entry in entries:
        key = fingerprints.get(entry.name, '')
        if scores := stored.get(key):
            result.scored.append((entry, scores))
        else:
            result.skipped.append(Skipped(entry.name, reasons.get(entry.name) or failures[key]))
    if not result.scored:
        raise UserError(_nothing_left(result.skipped, entries))
    return result


def _identify(
    entries: Sequence[ZooEntry], processes: Processes
) -> tuple[dict[str, str], dict[str, str]]:
    """By name: the fingerprints of the models that can be had, and why the others cannot."""
    fingerprints, reasons = {}, {}
    for entry in processes.share(entries):
        try:
            fingerprints[entry.name] = fingerprint(entry)
        except UserError as error:
            reasons[entry.name] = str(error)
    return processes.merge(fingerprints), processes.merge(reasons)


def _nothing_left(skipped: list[Skipped], entries: Sequence[ZooEntry]) -> str:
    shown = [f'  {model.name}: {model.reason}' for model in skipped[:5]]
    if len(skipped) > len(shown):
        shown.append(f'  and {len(skipped) - len(shown)} more')
    if any(entry.checkpoint for entry in entries):
        shown.append('The hub zoo needs only huggingface.co: add --zoo hub.')
    return '\n'.join(['no model of the zoo could be scored.', *shown])
