import tracemalloc

import numpy as np
import pytest
from support.objects import as_objects, make_objects

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.records import Record
from mmdet_omdet.ranking import iou_logme, u_logme
from mmdet_omdet.ranking.model_scores import Cost, read_scores, score_model
from mmdet_omdet.ranking.points import POINTS_PER_IMAGE, PROPOSALS_PER_IMAGE
from mmdet_omdet.ranking.sample import HEAD_IMAGES, Sample, Shard
from mmdet_omdet.ranking.stored_features import CACHE, write_maps


def stored_sample(features, boxes, labels, shard_rows):
    """Only the first shard has points, in four images."""
    flags = np.zeros(1, bool)
    record = Record('', 9, 9, np.float32([[1, 1, 5, 5]]), np.zeros(1, int), flags, flags, flags)
    shards = []
    for start in range(0, len(features), shard_rows):
        rows = features[start : start + shard_rows].astype(np.float32)
        key, first = f'{len(features)}-{start}', HEAD_IMAGES * len(shards)
        shards.append(Shard([record] * 4, np.full((4, 2), 9), len(rows), key, first, ''))
        CACHE.write(shards[-1].features_key('model'), rows)
    read = [np.eye(4 * count, 3, dtype='f4') for count in (POINTS_PER_IMAGE, PROPOSALS_PER_IMAGE)]
    write_maps(shards[0].points_key('model'), read)
    bounds = [len(features) * group // 4 for group in range(5)]
    sample = Sample(shards, as_objects(boxes, labels), [], np.ones((4, 2)), 4, bounds, 'sample')
    Cost(features.shape[1], 1, 1.0).write('model', sample)
    return sample


@pytest.mark.parametrize(('count', 'channels', 'shard_rows'), [(9000, 6, 333), (20, 50, 7)])
def test_stored_features_score_as_one_array(count, channels, shard_rows):
    data = make_objects(count, channels)
    sample = stored_sample(*data, shard_rows)
    assert read_scores('model', sample, with_knas=False) is None
    result = score_model('model', sample, with_knas=False)
    assert result.scores['u_logme'] == pytest.approx(u_logme(*data), abs=1e-5)
    assert result.scores['iou_logme'] == pytest.approx(iou_logme(*data), abs=1e-5)
    assert read_scores('model', sample, with_knas=False) == result
    assert read_scores('model', sample, with_knas=True) is None


def test_features_that_are_lost_before_they_are_read_end_in_one_message():
    sample = stored_sample(*make_objects(40, 6), shard_rows=10)
    CACHE.write(sample.shards[2].features_key('model'), None)
    with pytest.raises(UserError, match='missing from .* Repeat the command'):
        score_model('model', sample, with_knas=False)


def test_memory_does_not_grow_with_the_objects():
    peaks = []
    for count in (20_000, 200_000):
        sample = stored_sample(*make_objects(count, 32), shard_rows=1000)
        tracemalloc.start()
        score_model('model', sample, with_knas=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]
