"""``omdet rank``: rank pre-trained detectors for a data set."""

import argparse

from mmdet_omdet.cli.zoo_options import add_target, add_zoo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    data = parser.add_argument_group('data')
    add_target(data)
    data.add_argument('--split', metavar='NAME', help='default: the training split')
    data.add_argument(
        '--max-images', type=int, metavar='N', help='use a random N, the same on every run'
    )
    data.add_argument(
        '--image-size',
        metavar='SIZE',
        help='resize to fit, such as 640 or 1333x800 (default: shrink to 1333x800, never enlarge)',
    )
    models = parser.add_argument_group('models')
    add_zoo(models)
    models.add_argument('--device', help='default: a GPU if there is one, else the CPU')
    results = parser.add_argument_group('results')
    results.add_argument(
        '--truth', metavar='CSV', help='columns model and mAP after fine-tuning, to compare with'
    )
    results.add_argument(
        '--order-by',
        default='head_score',
        metavar='SCORE',
        help='head_score (default) or det_logme; all scores are shown',
    )
    results.add_argument(
        '--mu', type=float, default=1.0, help='the weight of IoU-LogME in Det-LogME (default: 1)'
    )
    results.add_argument('--knas', action='store_true', help='also compute the KNAS baseline')
    results.add_argument('--out', metavar='DIR', help='default: work_dirs/rank/TARGET')


def run(args: argparse.Namespace) -> None:
    from mmdet_omdet.apis.rank import rank
    from mmdet_omdet.ranking.output.table import format_ranking

    ranking = rank(
        args.target,
        data_root=args.data_root,
        images=args.images,
        split=args.split,
        max_images=args.max_images,
        image_size=args.image_size,
        zoo=args.zoo,
        models=args.models,
        device=args.device,
        truth=args.truth,
        order_by=args.order_by,
        mu=args.mu,
        knas=args.knas,
        out=args.out,
    )
    # Under torchrun, only the process that wrote the results has a folder.
    if ranking.folder:
        print(format_ranking(ranking))
