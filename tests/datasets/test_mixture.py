import gc
import sys
from collections import Counter

import numpy as np
import pytest
from mmengine.registry import DefaultScope
from support import layouts
from support.tiny_omdet import shipped

from mmdet_omdet.datasets.mixture import MixtureSampler, OmDetMixture
from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import tidy


def mixture(*sources, pipeline=(), **options):
    entries = [dict(s, path=str(s['path'])) if isinstance(s, dict) else str(s) for s in sources]
    with DefaultScope.overwrite_default_scope('mmdet'):
        return OmDetMixture(pipeline, sources=entries, **options)


def images(dataset):
    return [dataset.get_data_info(index)['img_path'] for index in range(len(dataset))]


def test_weights_set_each_data_sets_share_of_the_samples(tmp_path):
    small, large = layouts.voc(tmp_path / 'small'), layouts.yolo(tmp_path / 'large', count=9)

    def shares(*sources):
        dataset, drawn = mixture(*sources), Counter()
        sampler = MixtureSampler(dataset, seed=0)
        for epoch in range(50):
            sampler.set_epoch(epoch)
            drawn.update(dataset.get_data_info(index)['data_set'] for index in sampler)
        return drawn['small'] / drawn.total()

    assert shares(small, large) == 0.25
    assert shares(dict(path=small, weight=4), large) == pytest.approx(0.8, abs=0.02)
    assert sorted(MixtureSampler(mixture(small, large), seed=0)) == list(range(12))


def test_104_data_sets_keep_5000_names_apart(tmp_path):
    vocabularies = {f'set{i}': [f'thing {i}.{n:02}' for n in range(49)] for i in range(104)}
    for name, classes in vocabularies.items():
        layouts.yolo(tmp_path / name, classes, count=1)
    dataset = mixture(*tmp_path.iterdir(), pipeline=shipped('omdet_nano').train_pipeline)
    assert len(dataset.metainfo['classes']) == 5096
    samples = [dataset[index]['data_samples'] for index in MixtureSampler(dataset, seed=0)]
    assert {sample.data_set for sample in samples} == set(vocabularies)
    assert all(set(sample.text) <= set(vocabularies[sample.data_set]) for sample in samples)


def test_annotations_are_no_python_objects_that_a_worker_would_copy(tmp_path):
    def objects_held(captions):
        content = layouts.mdetr_json([layouts.write_image(tmp_path / 'a.jpg').name] * captions)
        for image in content['images']:
            image['caption'] = f'{image["id"]:09} looks at the green dog.'
        file = layouts.write_file(tmp_path / 'captions.json', content)
        gc.collect()
        before = sys.getallocatedblocks()
        dataset = mixture(file, split='all')
        tidy.cache_clear()  # bounded, and never read by a worker
        gc.collect()
        assert len(dataset) == 2 * captions
        return sys.getallocatedblocks() - before

    objects_held(2)
    assert objects_held(2000) < 1000


def test_few_shots_depend_on_the_seed_alone_and_cover_each_class(shared_data):
    def shots(seed):
        return mixture(shared_data / 'bccd', shots=3, seed=seed)

    few = shots(1)
    assert images(few) == images(shots(1)) != images(shots(2))
    present = [np.unique(few.get_data_info(i)['record'].labels) for i in range(len(few))]
    assert np.bincount(np.concatenate(present)).min() >= 3
    assert len(few) <= 9


def test_a_selection_of_classes_keeps_the_federated_lists_right(tmp_path):
    file = layouts.lvis(tmp_path) / 'annotations' / 'lvis_v1_train.json'
    info = mixture(file, split='all', frequencies='cr').get_data_info(0)
    assert info['text'] == ('dog', 'sea_lion_(animal)')
    assert info['record'].boxes.tolist() == [list(layouts.BOXES[1])]
    assert (info['negatives'], info['not_exhaustive']) == ((1,), (0,))


@pytest.mark.parametrize(('name', 'flipped'), [('arrow_left', False), ('bright light', True)])
def test_an_image_is_not_mirrored_if_its_words_name_a_side(tmp_path, name, flipped):
    steps = [dict(type='LoadRecord'), dict(type='TextSafeFlip', prob=1.0)]
    assert mixture(layouts.yolo(tmp_path, (name, 'dog')), pipeline=steps)[0]['flip'] == flipped


def test_data_sets_with_one_folder_name_get_their_own_names(tmp_path):
    sets = mixture(*(layouts.voc(tmp_path / parent / 'pets') for parent in 'ab')).metainfo['sets']
    assert list(sets) == ['pets', 'pets (2)']


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(classes=['cow']), "no class.*'cow'"),
        (dict(wieght=2), "no option.*'wieght'"),
    ],
)
def test_a_misspelt_option_is_named(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        mixture(dict(path=layouts.voc(tmp_path), **options))


def test_images_that_visual_genome_traces_to_coco_can_be_left_out(tmp_path):
    table = layouts.phrasecut(tmp_path) / 'image_data_split.json'
    left_out = set(images(mixture(tmp_path))) - set(
        images(mixture(tmp_path, without_coco=str(table)))
    )
    assert left_out == {str(tmp_path / 'images' / '100.jpg')}


def test_a_split_of_nothing_but_slivers_is_refused_for_that_cause(tmp_path):
    root = layouts.yolo(tmp_path / 'strips')
    for image in root.glob('train/images/*'):
        layouts.write_image(image, layouts.picture().resize((1500, 10)))
    with pytest.raises(UserError, match='No image of strips is left in train. Images too narrow'):
        mixture(root)
