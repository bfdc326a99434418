"""``omdet train``, where ``mim train mmdet_omdet`` looks for it."""

import sys

from mmdet_omdet.cli.main import main

if __name__ == '__main__':
    sys.exit(main(['train', *sys.argv[1:]]))
