import math

import pytest
import torch
from support.tiny_omdet import LEARNED, predict, sample, tiny_model

from mmdet_omdet.models.head import OmDetHead
from mmdet_omdet.models.text_encoder import TextEncoder

pytestmark = pytest.mark.usefixtures('float32')
NAMES = list('abcdefghi')
PLAIN = {
    'roi_head.text_encoder': dict(tower=None, tower_dim=32),
    'test_cfg.rcnn': dict(max_per_img=1000, nms_threshold=None),
}
SHORTLIST = {'roi_head.max_labels': 4}


def test_a_shortlist_of_the_likeliest_labels_is_the_task_and_all_labels_are_scored(monkeypatch):
    model = tiny_model(PLAIN | LEARNED | SHORTLIST | {'roi_head.num_blocks': 3})
    tasks, embed, passes, forward = [], TextEncoder.embed, [], OmDetHead.forward
    monkeypatch.setattr(TextEncoder, 'embed', lambda *args: tasks.append(args[2]) or embed(*args))
    monkeypatch.setattr(OmDetHead, 'forward', lambda *a: passes.append(forward(*a)) or passes[-1])
    (found,) = predict(model, sample(NAMES))
    assert [len(stages.logits) for stages in passes] == [2, 3]

    guesses = [
        (logit - 2 * math.log(rank), name)
        for query in passes[0].logits[-1, 0].tolist()
        for rank, (logit, name) in enumerate(sorted(zip(query, NAMES, strict=True))[::-1], 1)
    ]
    likeliest = sorted(list(dict.fromkeys(name for _, name in sorted(guesses)[::-1]))[:4])
    assert likeliest != NAMES[:4]
    assert torch.equal(tasks[1][0], model.roi_head.text_encoder.features(likeliest))
    assert set(found.label_names) == set(NAMES)


@pytest.mark.parametrize('proposals', [{}, LEARNED], ids=['dense', 'learned'])
def test_a_shortlist_changes_nothing_for_few_labels_or_a_neighbour(proposals):
    model = tiny_model(PLAIN | proposals | SHORTLIST)
    many, few = predict(model, sample(NAMES), sample(['a', 'b'], seed=1))
    (exact,) = predict(tiny_model(PLAIN | proposals), sample(['a', 'b'], seed=1))
    torch.testing.assert_close(few.scores, exact.scores, atol=1e-5, rtol=0)
    torch.testing.assert_close(many.scores, predict(model, sample(NAMES))[0].scores)


def test_without_a_shortlist_each_chunk_finds_what_it_finds_alone():
    model = tiny_model(PLAIN | LEARNED | SHORTLIST)
    model.roi_head.shortlist = False
    (together,) = predict(model, sample(NAMES))
    alone = predict(model, *(sample(NAMES[start::3]) for start in range(3)))
    expected = torch.cat([found.scores for found in alone]).sort(descending=True).values
    torch.testing.assert_close(together.scores, expected)
