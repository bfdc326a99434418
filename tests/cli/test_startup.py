import re
import subprocess
import sys
from pathlib import Path

import mmdet
import mmengine
import pytest
import torch

from mmdet_omdet.cli.startup import holds_omdet, keeps_shipped_parts


def test_detecting_known_labels_imports_no_transformers_and_leaves_it_importable(trained, tmp_path):
    code = (
        'import gc, sys; from mmdet_omdet.cli.main import main; '
        'assert main(sys.argv[1:]) == 0; '
        'assert "transformers" not in sys.modules and gc.isenabled()'
    )
    job = ['detect', trained / 'run', trained / 'pets', '--out', tmp_path]
    subprocess.run([sys.executable, '-c', code, *job], check=True)


def test_transformers_is_hidden_only_where_nothing_else_can_be_built(trained, tmp_path):
    assert keeps_shipped_parts('omdet_nano', ['train_cfg.minutes=1'])
    assert not keeps_shipped_parts('omdet_nano', ['optim_wrapper.optimizer.type=Adafactor'])
    assert not keeps_shipped_parts(__file__, [])
    assert holds_omdet(trained / 'run')
    own = dict(format=1, model=dict(type='GLIP'), pipeline=[], data={})
    for meta in (dict(omdet=own, dataset_meta=dict(classes=())), {}, None):
        torch.save(dict(meta=meta, state_dict={}), tmp_path / 'model.pth')
        assert not holds_omdet(tmp_path)


@pytest.mark.parametrize(
    ('package', 'users'),
    [
        (mmengine, {'builder'}),
        (mmdet, {'text_transformers', 'atss_vlfusion_head', 'bert', 'vlfuse_helper'}),
    ],
)
def test_only_parts_that_omdet_never_builds_import_transformers(package, users):
    files = Path(package.__file__).parent.glob('[a-z]*/**/*.py')
    imports = re.compile(rb'(from|import) transformers\b')
    assert {file.stem for file in files if imports.search(file.read_bytes())} == users
