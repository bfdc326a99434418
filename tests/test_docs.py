"""The commands and the Python that the manual shows, run in order on tiny data."""

import shlex

from support import layouts
from support.docs import code_blocks
from support.runs import omdet

PAGES = ('README.md', 'docs/training.md', 'docs/inference.md', 'docs/finetune.md')
QUICKLY = {
    'train': ['--steps', 1, '--size', 96, '--overwrite'],
    'rank': ['--models', 'resnet18', 'mobilenetv3_large'],
    'finetune': ['--steps', 1, '--image-size', 96],
}


def test_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('OMDET_CACHE', str(tmp_path / 'cache'))
    layouts.voc(tmp_path / 'pets')
    layouts.yolo(tmp_path / 'traffic', ('bus', 'traffic light'))
    layouts.coco(tmp_path / 'birds', ('owl', 'gull'))
    for name in 'ab':
        layouts.write_image(tmp_path / 'photos' / f'{name}.jpg')

    lines = [line for page in PAGES for line in ''.join(code_blocks(page, 'sh')).splitlines()]
    commands = [shlex.split(line.replace('--minutes 5', '')) for line in lines]
    commands = [words[1:] for words in commands if words[0] == 'omdet']
    assert {words[0] for words in commands} == {
        'inspect',
        'rank',
        'finetune',
        'train',
        'test',
        'detect',
        'export',
    }
    for words in dict.fromkeys(map(tuple, commands)):
        assert omdet(*words, *QUICKLY.get(words[0], ())) == 0, words

    variables = {}
    exec('\n'.join(code_blocks('docs/inference.md', 'python')), variables)
    assert variables['first']['label_names'][0] == 'cat'
    assert variables['scores'].shape == (len(variables['boxes']), 2)
