import pytest

from mmdet_omdet.errors import UserError
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.mmdet_files import checkpoint_file, config_file


def work_dir(folder, *names):
    for name in names:
        (folder / name).write_text('/elsewhere/run/epoch_9.pth\n')
    return ZooEntry('run', checkpoint=str(folder))


@pytest.mark.parametrize(
    ('names', 'chosen'),
    [
        (['epoch_3.pth'], 'epoch_3.pth'),
        (['epoch_9.pth', 'epoch_10.pth', 'last_checkpoint'], 'epoch_9.pth'),
        (['epoch_9.pth', 'best_mAP_epoch_4.pth', 'last_checkpoint'], 'best_mAP_epoch_4.pth'),
    ],
)
def test_a_work_dir_gives_its_config_and_its_best_or_last_weights(tmp_path, names, chosen):
    entry = work_dir(tmp_path, 'run.py', *names)
    assert (config_file(entry), checkpoint_file(entry)) == (tmp_path / 'run.py', tmp_path / chosen)


def test_an_ambiguous_work_dir_is_not_guessed_at(tmp_path):
    entry = work_dir(tmp_path, 'a.py', 'b.py', 'a.pth', 'b.pth')
    with pytest.raises(UserError, match='2 configs'):
        config_file(entry)
    with pytest.raises(UserError, match='2 .pth files'):
        checkpoint_file(entry)
