import io

import pytest
import torch
from mmengine.model import BaseModel
from mmengine.runner import CheckpointLoader, Runner

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.loading import CAN_ALLOW_GLOBALS
from mmdet_omdet.storage.mmengine_loaders import use_safe_loaders

pytestmark = pytest.mark.skipif(not CAN_ALLOW_GLOBALS, reason='an older torch keeps its loaders')


class Line(BaseModel):
    def __init__(self, init_cfg=None):
        super().__init__(init_cfg=init_cfg)
        self.slope = torch.nn.Parameter(torch.zeros(()))

    def forward(self, points, mode):
        return {'loss': (self.slope * points - 1).square().mean()}


def train(work_dir, epochs, **options):
    runner = Runner(
        Line(),
        str(work_dir),
        torch.utils.data.DataLoader([[torch.ones(1)]] * 2),
        train_cfg={'by_epoch': True, 'max_epochs': epochs},
        optim_wrapper={'optimizer': {'type': 'Adam', 'lr': 0.1}},
        param_scheduler={'type': 'MultiStepLR', 'milestones': [1], 'end': 2},
        log_level='ERROR',
        experiment_name=f'{work_dir.name}-{epochs}',
        **options,
    )
    return runner.train().slope.item()


def saved(content):
    buffer = io.BytesIO()
    torch.save(content, buffer)
    return buffer.getvalue()


@pytest.fixture(autouse=True)
def _safe_loaders():
    use_safe_loaders()


def test_a_stock_run_resumes_without_running_the_config_in_its_checkpoint(tmp_path):
    train(tmp_path / 'halves', 1)
    path = tmp_path / 'halves' / 'epoch_1.pth'
    checkpoint = CheckpointLoader.load_checkpoint(str(path))
    checkpoint['meta']['config'] = 'raise SystemExit'
    torch.save(checkpoint, path)
    assert train(tmp_path / 'halves', 2, resume=True) == pytest.approx(train(tmp_path / 'whole', 2))


@pytest.mark.parametrize(
    ('address', 'path'),
    [
        ('torchvision://resnet18', '/models/resnet18-f37072fd.pth'),
        ('open-mmlab://resnext101_32x4d', '/pretrain/third_party/resnext101_32x4d-a5af3160.pth'),
    ],
)
def test_named_weights_come_through_the_mirror(server, address, path, monkeypatch):
    monkeypatch.setenv('OMDET_MIRROR', server.url)
    monkeypatch.setattr('mmengine.runner.checkpoint.load_url', None)
    server.files[path] = saved({'slope': torch.tensor(3.0)})
    model = Line({'type': 'Pretrained', 'checkpoint': address})
    model.init_weights()
    assert model.slope == 3


def test_a_url_is_not_unpickled_in_full(server):
    server.files['/m.pth'] = saved({'state_dict': print})
    with pytest.raises(UserError, match='could run code'):
        CheckpointLoader.load_checkpoint(f'{server.url}/m.pth')
