import subprocess
import sys

import pytest
import torch

from mmdet_omdet.cli.startup import holds_omdet, keeps_shipped_parts


def test_transformers_is_imported_only_when_new_words_need_it(trained, tmp_path, monkeypatch):
    monkeypatch.setenv('OMDET_CACHE', str(tmp_path / 'cache'))
    code = (
        'import gc, sys; from mmdet_omdet.cli.main import main; '
        'assert main([*sys.argv[1:], "known"]) == 0; '
        'assert "transformers" not in sys.modules and gc.isenabled(); '
        'assert main([*sys.argv[1:], "new", "--labels", "a new word", "--any-word"]) == 0; '
        'assert sys.modules["transformers"]'
    )
    job = ['detect', trained / 'run', trained / 'pets', '--out']
    subprocess.run([sys.executable, '-c', code, *job], check=True, cwd=tmp_path)


def test_transformers_is_hidden_only_where_nothing_else_can_be_built(trained, tmp_path):
    assert keeps_shipped_parts('omdet_nano', ['train_cfg.minutes=1'])
    assert not keeps_shipped_parts('omdet_nano', ['optim_wrapper.optimizer.type=Adafactor'])
    assert not keeps_shipped_parts(__file__, [])
    assert holds_omdet(trained / 'run')
    own = dict(format=1, model=dict(type='GLIP'), pipeline=[], data={})
    for meta in (dict(omdet=own, dataset_meta=dict(classes=())), {}, None):
        torch.save(dict(meta=meta, state_dict=dict(any=torch.zeros(1))), tmp_path / 'model.pth')
        assert not holds_omdet(tmp_path)


@pytest.mark.parametrize('is_plain', [False, True])
def test_imports_find_transformers_unless_the_job_is_a_plain_omdet(is_plain):
    code = f"""
from importlib.util import find_spec
from mmdet_omdet.cli.startup import quick_imports
with quick_imports(lambda: {is_plain}):
    assert (find_spec('transformers') is None) == {is_plain}
assert find_spec('transformers')
"""
    subprocess.run([sys.executable, '-c', code], check=True)
