"""Run every benchmark with its defaults."""

import argparse
import subprocess
import sys
from pathlib import Path

parser = argparse.ArgumentParser(prog='python benchmarks', description=__doc__)
parser.add_argument('data', help="a data set, for the zoo's features and the time to accuracy")
data = parser.parse_args().data

for script in sorted(Path(__file__).parent.glob('[a-z]*.py')):
    print(f'\n{script.name}', flush=True)
    subprocess.run(
        [sys.executable, script, *[data] * (script.stem in ('accuracy', 'features'))], check=True
    )
