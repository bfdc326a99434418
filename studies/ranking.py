"""Hold every way to rank the zoo against fine-tuning.

python studies/ranking.py TARGET... [--tune head|full] [--max-images N] [--fewer N...] [--out DIR]

Each TARGET is a data set's folder. results/TUNE/NAME, under that folder's name, has the truth.csv
and runs.csv of `omdet finetune --seeds 2`, and gets the scores as scores.csv.
"""

import argparse
import csv
import shutil
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from mmdet_omdet.apis.rank import rank
from mmdet_omdet.ranking.agreement import Agreement, agreement
from mmdet_omdet.ranking.output.cells import number, spread
from mmdet_omdet.ranking.result import ORDERS, TITLES

RESULTS = Path(__file__).with_name('results')


def between_seeds(runs: Path) -> Agreement:
    """One seed's AP as a score, against the other's as the truth."""
    by_seed = defaultdict(dict)
    for run in csv.DictReader(runs.read_text().splitlines()):
        by_seed[run['seed']][run['model']] = float(run['AP'])
    first, second = by_seed.values()
    return agreement(np.array([*first.values()]), np.array([second[model] for model in first]))


def print_row(title: str, found: Agreement, *more: str) -> None:
    taus = number(found.tau_w.value, '.2f'), spread(found.tau_w), number(found.tau.value, '.2f')
    print(title, *taus, number(found.rel_at_1.value, '.3f'), *more, sep=' | ', flush=True)


def compare(target: Path, args: argparse.Namespace) -> None:
    results, out = RESULTS / args.tune / target.name, args.out / target.name
    truth = results / 'truth.csv'
    models = [row['model'] for row in csv.DictReader(truth.read_text().splitlines())]
    rank_on = partial(
        rank, target, zoo=args.zoo, models=models, image_size=args.image_size, truth=truth, out=out
    )
    ranking = rank_on(max_images=args.max_images)
    shutil.copy(out / 'ranking.csv', results / 'scores.csv')
    print(f'\n{target.name}: {len(ranking.models)} models, {ranking.target.images} images')
    print('Ranked by | tau_w | on subsets | tau | Rel@1')
    for name, found in ranking.evaluation.rankings.items():
        print_row(TITLES[name], found)
    print_row('The other seed', between_seeds(results / 'runs.csv'))

    print('Ordered by, images | tau_w | on subsets | tau | Rel@1 | Leaders')
    for order, count in product(ORDERS, [*args.fewer, args.max_images]):
        one = rank_on(max_images=count, order_by=order)
        found = one.evaluation.rankings[order]
        print_row(f'{TITLES[order]}, {one.target.images}', found, ', '.join(one.leaders))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('targets', type=Path, nargs='+')
    parser.add_argument('--tune', choices=('head', 'full'), default='head')
    parser.add_argument('--zoo', default=Path(__file__).with_name('zoo.yaml'))
    parser.add_argument('--image-size', default=256)
    parser.add_argument('--max-images', type=int, default=208)
    # Whole shards of 16, whose features the larger run has left in the cache.
    parser.add_argument('--fewer', type=int, nargs='*', default=[16, 64])
    parser.add_argument('--out', type=Path, default=Path('work_dirs/ranking_study'))
    args = parser.parse_args()
    for target in args.targets:
        compare(target, args)


if __name__ == '__main__':
    main()
