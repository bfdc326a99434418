"""Options that ``omdet rank`` and ``omdet finetune`` share."""

from argparse import _ArgumentGroup


def add_target(group: _ArgumentGroup) -> None:
    """The data set."""
    group.add_argument(
        '--target',
        required=True,
        metavar='NAME|PATH',
        help='a data set as downloaded, or one of voc, cityscapes, soda, crowdhuman, visdrone, '
        'deeplesion',
    )
    group.add_argument(
        '--data-root', default='data', metavar='DIR', help='where a NAME lies (default: data)'
    )
    group.add_argument('--images', metavar='DIR', help='the images, if they are kept elsewhere')


def add_zoo(group: _ArgumentGroup) -> None:
    """The models."""
    group.add_argument(
        '--zoo',
        metavar='FILE|hub',
        help='a zoo file, or a small zoo from huggingface.co (default: 33 detectors)',
    )
    group.add_argument('--models', nargs='+', metavar='NAME', help='only these of the zoo')
