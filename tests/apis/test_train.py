import json
import shutil
from collections import OrderedDict
from unittest import mock

import pytest
import torch
from mmengine.config import Config
from mmengine.registry import RUNNERS, DefaultScope
from support import layouts
from support.runs import omdet, train, train_arguments

from mmdet_omdet import OmDetInferencer
from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.discovery import data_source as source
from mmdet_omdet.zoo.checkpoint import Checkpoint


@pytest.fixture
def new_data(tmp_path):
    return layouts.coco(tmp_path / 'boxes', classes=('tomato', 'lawn'))


def changed_parts(before, after):
    old, new = (Checkpoint.read(path / 'model.pth').state_dict for path in (before, after))
    assert old.keys() == new.keys()
    return {key for key in old if not torch.equal(old[key], new[key])}


def test_one_model_learns_two_formats_with_conflicting_names(trained):
    metrics = json.loads((trained / 'run' / 'metrics.json').read_text(encoding='utf-8'))
    assert {name: figures['split'] for name, figures in metrics.items()} == dict(
        pets='val', marks='val'
    )
    assert min(figures['AP'] for figures in metrics.values()) > 0.6
    assert set(metrics['marks']['classes']) == {'St. John, red', '緑の箱'}


def test_head_tuning_leaves_the_backbone_and_neck_bit_identical(trained, new_data, tmp_path):
    statistics = ['--cfg-options', 'model.backbone.norm_eval=False']
    train(
        tmp_path,
        new_data,
        options=['--from', trained / 'run/model.pth', '--tune', 'head', *statistics],
    )
    changed = changed_parts(trained / 'run', tmp_path)
    assert {key.split('.')[0] for key in changed} == {'roi_head'}
    assert 'roi_head.blocks.0.fc_reg.weight' in changed


def test_prompt_tuning_changes_only_label_features_and_saves_them_apart(
    trained, new_data, tmp_path
):
    base, work = trained / 'run' / 'model.pth', tmp_path / 'prompted'
    metrics = train(work, new_data, steps=30, options=['--from', base, '--tune', 'prompt'])
    assert {key.split('.')[-1] for key in changed_parts(base.parent, work)} == {'table', 'words'}
    assert (work / 'prompt.pth').stat().st_size < 0.01 * base.stat().st_size
    assert metrics['boxes']['AP'] > 0.6

    image = new_data / 'val2017'
    with_prompt = OmDetInferencer(base, prompt=work / 'prompt.pth')
    assert with_prompt.labels == ('lawn', 'tomato')
    assert with_prompt(image) == OmDetInferencer(work)(image)
    assert with_prompt(image) != OmDetInferencer(base)(image, with_prompt.labels)

    train(tmp_path / 'other', new_data)
    with pytest.raises(UserError, match='tuned for another model'):
        OmDetInferencer(tmp_path / 'other', prompt=work / 'prompt.pth')


def test_replay_keeps_the_old_data_sets_and_reports_before_and_after(trained, new_data, tmp_path):
    old = json.loads((trained / 'run' / 'metrics.json').read_text(encoding='utf-8'))
    metrics = train(tmp_path, new_data, options=['--from', trained / 'run/model.pth', '--replay'])
    assert list(metrics) == ['pets', 'marks', 'boxes']
    assert metrics['pets']['before']['AP'] == pytest.approx(old['pets']['AP'])
    assert {'cat', 'tomato', '緑の箱'} < set(OmDetInferencer(tmp_path).labels)


def test_grounding_and_detection_share_a_batch(tmp_path):
    sets = layouts.flickr30k(tmp_path / 'flickr'), layouts.voc(tmp_path / 'pets')
    metrics = train(tmp_path / 'run', *sets, steps=50, options=['--batch-size', 4])
    assert metrics['flickr']['R@1'] == 1
    assert metrics['pets']['AP50'] > 0.9
    image = sets[0] / 'flickr30k_images' / 'test_000.jpg'
    assert (
        omdet(
            'detect',
            tmp_path / 'run',
            image,
            '--caption',
            'A red cat at the green dog',
            '--score-thr',
            0,
            '--out',
            tmp_path,
        )
        == 0
    )
    best = {
        row['label']: row['box']
        for row in reversed(json.loads((tmp_path / 'detections.json').read_text()))
    }
    assert best.keys() == set(layouts.PHRASES)
    for phrase, box in zip(layouts.PHRASES, layouts.BOXES, strict=True):
        assert best[phrase] == pytest.approx(box, abs=8)


def test_an_image_that_one_data_set_holds_out_is_not_trained_on_through_another(tmp_path, capsys):
    splits = ('train2017', 'val2017', 'test2017')
    coco = layouts.coco(tmp_path / 'coco', splits=splits)
    names = [f'../coco/{s}/{stem}.jpg' for s in splits for stem in layouts.stems(s)]
    for split, files in dict(train=names[1:], val=names[:1]).items():
        layouts.write_file(tmp_path / 'other' / f'{split}.json', layouts.coco_json(files))
    train(tmp_path / 'run', coco, tmp_path / 'other')
    said = capsys.readouterr().err
    assert 'coco: Not trained on, as another data set holds them out: 1 images' in said
    assert 'other: Not trained on, as another data set holds them out: 6 images' in said


def test_an_earlier_run_is_replaced_only_when_asked(trained, new_data, tmp_path, capsys):
    work = shutil.copytree(trained / 'run', tmp_path / 'run')
    model = (work / 'model.pth').read_bytes()
    assert omdet(*train_arguments(work, new_data)) == 1
    assert omdet(*train_arguments(work, new_data), '--resume') == 1
    errors = capsys.readouterr().err
    assert 'holds an earlier run' in errors
    assert 'had other data' in errors
    assert (work / 'model.pth').read_bytes() == model
    assert list(train(work, new_data, options=['--overwrite'])) == ['boxes']


def test_a_default_work_dir_is_always_a_new_one(new_data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'work_dirs' / 'omdet_nano').mkdir(parents=True)
    assert omdet(*train_arguments(None, new_data)[:-2]) == 0
    assert (tmp_path / 'work_dirs' / 'omdet_nano_2' / 'model.pth').exists()
    assert len(capsys.readouterr().out.splitlines()) == 3


@pytest.mark.parametrize('data', ['.', 'annotations/instances_train2017.json'])
def test_a_default_work_dir_never_lands_in_the_data(data, new_data, monkeypatch, capsys):
    monkeypatch.chdir(new_data)
    assert omdet(*train_arguments(None, data)[:-2]) == 1
    assert 'Give --work-dir' in capsys.readouterr().err
    assert not (new_data / 'work_dirs').exists()


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (['omdet_b'], 'instances_train2017.json'),
        (['configs/omdet_b.py'], 'To use your own data, add --data'),
        (['omdet_nano'], 'names no data set'),
        (['omdet_nanno'], 'omdet_nano'),
        (['omdet_nano', '--data', 'nowhere'], 'missing:\n  nowhere'),
        (['omdet_nano', '--data', '.', '--tune', 'prompt'], '--from'),
        (['omdet_nano', '--data', '.', '--weights', '1', '2'], 'once for each --data'),
        (['omdet_nano', '--cfg-options', 'lr'], 'KEY=VALUE'),
        (['test_coco'], 'only tests'),
    ],
)
def test_a_mistake_ends_with_its_cause(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert omdet('train', *arguments) == 1
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ('option', 'message'),
    [
        ('model.roi_head.num_block=3', "'num_block'. Check its spelling"),
        ('model.backbone.out_indices=(1,2)', 'strides (4, 8), but the head reads (8, 16)'),
    ],
)
def test_a_wrong_setting_ends_with_its_cause(option, message, new_data, tmp_path, capsys):
    assert omdet(*train_arguments(tmp_path, new_data), '--cfg-options', option) == 1
    assert message in capsys.readouterr().err


def test_fine_tuning_keeps_the_models_phrases_and_image_size(trained, tmp_path):
    job = ['--data', trained / 'pets', '--from', trained / 'run', '--work-dir', tmp_path]
    assert omdet('train', 'omdet_nano', *job, '--steps', 1) == 0
    tuned = OmDetInferencer(tmp_path)
    assert tuned.model.roi_head.text_encoder.labels == {'cat': 'a small feline', 'dog': 'dog'}
    assert tuned.pipeline.transforms[0].scale == (96, 96)


def test_names_stay_text_in_the_config_that_a_run_writes(tmp_path):
    name = "men's hat'): __import__('os').abort() #"
    phrases = layouts.write_file(tmp_path / 'phrases.json', {name: 'a "hat"'})
    data = layouts.voc(tmp_path / "it's here", (name, 'dog'))
    train(tmp_path / 'run', data, steps=1, options=['--phrases', phrases])
    (written,) = tmp_path.glob('run/*/config.py')
    (entry,) = Config.fromfile(written).train_dataloader.dataset.sources
    assert entry == dict(path=str(data), phrases={name: 'a "hat"'})
    # As mmdet's own script does it, before there is any scope.
    with (
        mock.patch.object(DefaultScope, '_instance_dict', OrderedDict()),
        pytest.raises(UserError, match='holds an earlier run'),
    ):
        RUNNERS.build(Config.fromfile(written)).train()


def test_a_run_parses_each_split_once_and_reads_its_weights_once(tmp_path, monkeypatch):
    data = layouts.coco(tmp_path / 'coco', splits=('train2017', 'val2017', 'test2017'))
    train(tmp_path / 'run', data, steps=1)
    parse, load = mock.Mock(wraps=source.assemble), mock.Mock(wraps=torch.load)
    monkeypatch.setattr(source, 'assemble', parse)
    monkeypatch.setattr(torch, 'load', load)
    train(tmp_path / 'run', data, steps=2, options=['--resume'])
    assert parse.call_count == 3
    reads = [call.kwargs['mmap'] for call in load.call_args_list if 'last.pth' in call.args[0]]
    assert reads == [True, False]
