"""Run every benchmark with its defaults."""

import argparse
import subprocess
import sys
from pathlib import Path

parser = argparse.ArgumentParser(prog='python benchmarks', description=__doc__)
parser.add_argument('data', help='a data set, for the benchmarks that need real images')
data = parser.parse_args().data

for script in sorted(Path(__file__).parent.glob('[a-z]*.py')):
    print(f'\n{script.name}', flush=True)
    needs_data = script.stem in ('accuracy', 'features', 'precision')
    subprocess.run([sys.executable, script, *[data] * needs_data], check=True)
