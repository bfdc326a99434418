import subprocess
import sys
from pathlib import Path

import pytest
import torch

import mmdet_omdet
from mmdet_omdet.errors import UserError


def run_python(code):
    subprocess.run(
        [sys.executable, '-c', code], check=True, cwd=Path(mmdet_omdet.__path__[0]).parent
    )


@pytest.fixture
def lite_ops():
    ops = pytest.importorskip('mmcv.ops')
    if hasattr(sys.modules['mmcv._ext'], '__file__'):
        pytest.skip('mmcv is compiled here')
    return ops


def test_importing_the_plugin_imports_neither_torch_nor_mmcv():
    run_python('import sys, mmdet_omdet; assert not {"torch", "mmcv"} & set(sys.modules)')


def test_an_extension_that_mmcv_has_is_left_alone(tmp_path):
    (tmp_path / 'mmcv').mkdir()
    (tmp_path / 'mmcv' / '__init__.py').touch()
    (tmp_path / 'mmcv' / '_ext.py').write_text('nms = "its own"')
    run_python(
        f'import sys; sys.path.insert(0, {str(tmp_path)!r}); import mmdet_omdet, mmcv._ext; '
        'assert mmcv._ext.nms == "its own" and not hasattr(mmcv._ext, "roi_align_forward")'
    )


def test_any_other_op_names_itself_and_the_remedy(lite_ops):
    with pytest.raises(UserError, match='op softnms.*mim install'):
        lite_ops.soft_nms(torch.tensor([[0.0, 0, 2, 2]]), torch.ones(1))


def test_max_pooling_is_refused_rather_than_averaged(lite_ops):
    with pytest.raises(UserError, match="pool_mode='max'"):
        lite_ops.RoIAlign(2, pool_mode='max')(torch.ones(1, 1, 4, 4), torch.ones(1, 5))
