"""``omdet finetune``: fine-tune the models of a zoo, and write the truth for ``omdet rank``."""

import argparse

from mmdet_omdet.cli.zoo_options import add_target, add_zoo
from mmdet_omdet.printable import printable

OPTIONS = (
    *('data_root', 'images', 'zoo', 'models', 'ranking', 'top'),
    *('tune', 'heads', 'steps', 'batch_size', 'image_size', 'seeds', 'jobs', 'out'),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target(parser.add_argument_group('data'))
    models = parser.add_argument_group('models')
    add_zoo(models)
    models.add_argument(
        '--ranking', metavar='DIR', help='only the best of this "omdet rank" result'
    )
    models.add_argument('--top', type=int, metavar='K', help='how many of those (default: 3)')
    recipe = parser.add_argument_group('recipe')
    recipe.add_argument(
        '--tune',
        choices=['full', 'head'],
        help='head is several times faster on a CPU (default: full)',
    )
    recipe.add_argument(
        '--heads',
        choices=['kept', 'new'],
        help="whether detectors start from their trained heads (default: --out's choice, or kept)",
    )
    recipe.add_argument('--steps', type=int, metavar='N', help='default: 300')
    recipe.add_argument('--batch-size', type=int, metavar='N', help='default: 4')
    recipe.add_argument(
        '--image-size', metavar='SIZE', help='such as 640 or 1333x800 (default: 320)'
    )
    recipe.add_argument('--seeds', type=int, metavar='N', help='runs of each model (default: 1)')
    parser.add_argument(
        '--jobs', type=int, metavar='N', help='runs at a time; one small run leaves a GPU idle'
    )
    parser.add_argument('--out', metavar='DIR', help='default: work_dirs/finetune/TARGET')


def run(args: argparse.Namespace) -> None:
    from mmdet_omdet.apis.finetune import finetune

    given = {name: value for name in OPTIONS if (value := getattr(args, name)) is not None}
    truth = finetune(args.target, **given)
    for name, value in truth.maps.items():
        print(f'{value:.3f}  {printable(name)}')
    for name, reason in truth.skipped.items():
        print(f'Skipped {printable(name)}: {reason}')
    print(f'For "omdet rank --truth": {truth.file}')
