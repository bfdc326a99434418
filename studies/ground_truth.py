"""Fine-tune twelve models on three targets, with two seeds each.

python studies/ground_truth.py BCCD AQUARIUM TILES OUT [--jobs N]

Ten models are those of zoo.yaml. The other two are detectors that were fine-tuned here on the
other two targets. OUT/TARGET gets the target's zoo.yaml, truth.csv and runs.csv.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import yaml

from mmdet_omdet.apis.finetune import finetune

ZOO = Path(__file__).with_name('zoo.yaml')
TARGETS = ('bccd', 'aquarium', 'tiles')
SOURCES = ('mobilenetv3_large', 'efficientnet_b0')
RECIPE = dict(steps=400, batch_size=8, image_size=320, seeds=2)


def write_zoo(out: Path, target: str) -> Path:
    zoo = yaml.safe_load(ZOO.read_text())
    others = [TARGETS[(TARGETS.index(target) + step) % 3] for step in (1, 2)]
    zoo['models'] += [
        dict(name=f'{model}_on_{other}', checkpoint=f'../{other}/{model}/seed_0/model.pth')
        for model, other in zip(SOURCES, others, strict=True)
    ]
    (out / target / 'zoo.yaml').write_text(yaml.safe_dump(zoo, sort_keys=False))
    return out / target / 'zoo.yaml'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in (*TARGETS, 'out'):
        parser.add_argument(name, type=Path)
    parser.add_argument('--jobs', type=int, default=1, help='for each target')
    args = parser.parse_args()

    def run(is_first_round: bool, target: str) -> None:
        zoo = (
            dict(zoo=ZOO, models=SOURCES)
            if is_first_round
            else dict(zoo=write_zoo(args.out, target))
        )
        truth = finetune(vars(args)[target], **zoo, **RECIPE, jobs=args.jobs, out=args.out / target)
        print(target, truth.maps, truth.skipped, flush=True)

    with ThreadPoolExecutor(len(TARGETS) if args.jobs > 1 else 1) as pool:
        for is_first_round in (True, False):
            list(pool.map(partial(run, is_first_round), TARGETS))


if __name__ == '__main__':
    main()
