"""``omdet demo``."""

import argparse
from pathlib import Path

from mmdet_omdet.cli.figures import print_figures
from mmdet_omdet.cli.options import positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add = parser.add_argument
    add('--data', type=lambda text: Path(text).expanduser(), metavar='PATH', help='your own data')
    add('--images', metavar='DIR', help='its images, if they are kept elsewhere')
    add('--out', type=Path, metavar='DIR', help='default: a new folder in work_dirs')
    add('--minutes', type=positive(float), metavar='N', help='how long to train')


def run(args: argparse.Namespace) -> None:
    """Take the four steps, showing the result of each."""
    from mmdet_omdet.apis.demo import RANKED_IMAGES, Demo, draw
    from mmdet_omdet.apis.rank import rank
    from mmdet_omdet.apis.train import train
    from mmdet_omdet.engine.work_dir import default_work_dir
    from mmdet_omdet.ranking.output.table import format_ranking

    out = args.out or default_work_dir('demo', resume=False)
    demo = Demo(out, args.data, args.images)
    minutes = args.minutes or demo.minutes

    print('1/4 Finding things by name with omdet_open, without training', flush=True)
    draw('omdet_open', *demo.by_name, out / 'by_name.png')
    print(f'The picture: {out / "by_name.png"}')

    print(f'\n2/4 Ranking the hub zoo on {demo.data[0]}', flush=True)
    ranking = rank(
        demo.data[0],
        images=demo.images,
        zoo='hub',
        max_images=RANKED_IMAGES,
        image_size=demo.size,
        out=out / 'rank',
    )
    print(format_ranking(ranking))

    print(f'\n3/4 Training omdet_nano for {minutes:g} minutes', flush=True)
    trained = train(
        'omdet_nano',
        data=demo.data,
        images=[demo.images] if demo.images else (),
        size=demo.size,
        minutes=minutes,
        work_dir=out / 'train',
    )
    print_figures(trained.metrics)

    print('\n4/4 Detecting under two label lists', flush=True)
    draw(trained.work_dir, demo.example, demo.label_lists, out / 'two_label_lists.png')
    print(f'The picture: {out / "two_label_lists.png"}')
    print(f'The ranking: {out / "rank" / "report.html"}')
    print('Try: omdet detect omdet_open IMAGE --labels NAME...')
