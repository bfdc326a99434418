"""Our figures beside a plain reading of the VisDrone2018-DET toolkit's rules.

Rows are x, y, w, h, score and category, as in the toolkit's files.
"""

import itertools
import math

import numpy as np
import pytest
from PIL import Image
from support import layouts
from support.scoring import scored

WIDTH, HEIGHT = 200, 160
THRESHOLDS = np.linspace(0.5, 0.95, 10)


def pixels(x, y, w, h, first):
    """The pixels of a box, counted from 1. A region has its first row and column; a box has not."""
    x, y, w, h = (max(1, math.floor(value + 0.5)) for value in (x, y, w, h))
    columns, rows = (
        range(x + first, min(x + w, WIDTH) + 1),
        range(y + first, min(y + h, HEIGHT) + 1),
    )
    return set(itertools.product(columns, rows)), w * h


def outside(rows, regions):
    covered = set().union(*(pixels(*region[:4], 0)[0] for region in regions))
    shapes = (pixels(*row[:4], 1) for row in rows)
    return [
        row for row, (own, area) in zip(rows, shapes, strict=True) if len(own & covered) < area / 2
    ]


def overlap(found, true):
    w, h = (
        min(found[i] + found[i + 2], true[i] + true[i + 2]) - max(found[i], true[i]) for i in (0, 1)
    )
    shared, own = max(w, 0) * max(h, 0), found[2] * found[3]
    return shared / (own + true[2] * true[3] - shared if true[4] else own)


def verdicts(truths, detections, threshold):
    """Each detection's score and whether it is right, but none for one on a box of score 0."""
    free = [true for true in truths if true[4]]
    for found in detections:
        best = max(reversed(free), key=lambda true: overlap(found, true), default=None)
        if best and overlap(found, best) >= threshold:
            free.remove(best)
            yield found[4], True
        elif not any(overlap(found, true) >= threshold for true in truths if not true[4]):
            yield found[4], False


def class_ap(images, category, threshold):
    own = [[[row for row in rows if row[5] == category] for rows in image] for image in images]
    judged = [verdict for image in own for verdict in verdicts(*image, threshold)]
    hits = [hit for _, hit in sorted(judged, key=lambda verdict: -verdict[0])]
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    area = sum(precision[rank:].max() for rank, hit in enumerate(hits) if hit)
    return area / sum(len(truths) for truths, _ in own)


def reference(truths, detections):
    """AP at each threshold. A class enters the mean once for each image that has it."""
    images = []
    for stem, rows in truths.items():
        regions = [row for row in rows if row[5] == 0]
        best_first = sorted(detections[stem], key=lambda row: -row[4])
        images.append((outside(rows, regions), outside(best_first, regions)[:500]))
    entries = [c for rows, _ in images for c in {row[5] for row in rows} if 1 <= c <= 10]
    figures = {c: [class_ap(images, c, t) for t in THRESHOLDS] for c in set(entries)}
    return np.mean([figures[category] for category in entries], 0)


def ours(folder, truths, detections, split='all'):
    for stem, rows in truths.items():
        layouts.write_image(folder / 'images' / f'{stem}.jpg', Image.new('RGB', (WIDTH, HEIGHT)))
        text = ''.join(','.join(map(str, [*row, 0, 0])) + '\n' for row in rows)
        layouts.write_file(folder / 'annotations' / f'{stem}.txt', text)
    from_0 = {stem: [[*row[:5], row[5] - 1] for row in rows] for stem, rows in detections.items()}
    return scored(folder, from_0, split)


@pytest.mark.parametrize('seed', range(3))
def test_ap_equals_the_toolkits(tmp_path, seed):
    random = np.random.default_rng(seed)

    def box(longest=30):
        w, h = random.integers(6, longest, 2).tolist()
        return [int(random.integers(WIDTH - w)), int(random.integers(HEIGHT - h)), w, h]

    truths, detections = {}, {}
    for image, count in enumerate([45, 12, 12, 5]):
        categories = random.choice([1, 1, 1, 1, 4, 4, 9, 11], count).tolist()
        rows = [[*box(), int(c < 11 and random.random() < 0.85), c] for c in categories]
        found = [
            [*(row[:4] + random.integers(-12, 13, 4) / 8).tolist(), 0, min(row[5], 4)]
            for row in rows * 2
        ]
        found += [[*box(), 0, c] for c in random.choice([1, 9, 10], 650 if image == 0 else 9)]
        for row in found:
            row[4] = int(random.integers(1, 256)) / 256
        truths[f'{image}'] = rows + [[*box(70), 0, 0] for _ in range(3 - image)]
        detections[f'{image}'] = found
    report, expected = ours(tmp_path, truths, detections), reference(truths, detections)
    assert report['AP'] > 0.02
    assert (report['rules'], report['max_detections']) == ('visdrone', 500)
    figures = [report['AP'], report['AP50'], report['AP75']]
    assert figures == pytest.approx([expected.mean(), expected[0], expected[5]], abs=1e-12)


CAR, ELSEWHERE = [10, 10, 20, 20, 1, 4], [100, 100, 20, 20]


@pytest.mark.parametrize(
    ('more', 'expected'),
    [
        pytest.param([[*ELSEWHERE, 0, 11]], 1 / 2, id='others excuse nothing'),
        pytest.param([[*ELSEWHERE, 0, 4]], 1 / 2, id='score 0 counts in recall'),
        pytest.param([[90, 90, 16, 60, 0, 0]], 1 / 2, id='a region covers less than half'),
        pytest.param([[90, 90, 16, 60, 0, 0], [115, 90, 9, 60, 0, 0]], 1, id='two cover half'),
        pytest.param([[150, 0, 40, 40, 0, 0], [160, 9, 9, 9, 1, 4]], 1 / 2, id='object in region'),
    ],
)
def test_what_excuses_a_stray_detection(tmp_path, more, expected):
    found = [[*ELSEWHERE, 0.9, 4], [*CAR[:4], 0.8, 4]]
    assert ours(tmp_path, {'a': [CAR, *more]}, {'a': found})['AP'] == pytest.approx(expected)


def test_the_held_out_part_of_a_single_folder_keeps_the_rules(tmp_path):
    truths = {stem: [[10 * n, *CAR[1:]]] for n, stem in enumerate(['north', 'east', 'west'], 1)}
    report = ours(tmp_path, truths, truths, 'auto-val')
    assert (report['rules'], report['AP']) == ('visdrone', pytest.approx(1))
