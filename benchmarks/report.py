"""Write report.html, ranking.csv and ranking.json for zoos of made-up scores. There is no peer.

python benchmarks/report.py [--models 33 330] [--repeats 3]
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from _side_by_side import Job, compare

from mmdet_omdet.ranking.output.files import write_ranking

sys.path.append(str(Path(__file__).parents[1] / 'tests'))
from support.rankings import make_ranking


def writing(count: int, folder: Path) -> Job:
    ranking = make_ranking({f'model {n}': n / count for n in range(count)}, images=32)

    def job() -> str:
        write_ranking(ranking, folder)
        return f'a page of {(folder / "report.html").stat().st_size / 1000:.0f} kB'

    return job


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--models', type=int, nargs='+', default=[33, 330])
    parser.add_argument('--repeats', type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for count in args.models:
            compare(
                f'{count} models', dict(ours=partial(writing, count, Path(folder))), args.repeats
            )


if __name__ == '__main__':
    main()
