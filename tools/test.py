"""``omdet test`` with mim's order of arguments: CONFIG CHECKPOINT [options]."""

import sys

from mmdet_omdet.cli.main import main

if __name__ == '__main__':
    # torch.distributed.launch puts its option before the config.
    arguments = [argument for argument in sys.argv[1:] if not argument.startswith('--local')]
    asks_for_help = {'-h', '--help'} & set(arguments)
    sys.exit(main(['test', '--help'] if asks_for_help else ['test', '--config', *arguments]))
