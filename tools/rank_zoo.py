"""Rank pre-trained detectors for a data set: the same as ``omdet rank``."""

import sys

from mmdet_omdet.cli.main import main

if __name__ == '__main__':
    sys.exit(main(['rank', *sys.argv[1:]]))
