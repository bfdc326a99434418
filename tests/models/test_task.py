import math

from hypothesis import given
from hypothesis import strategies as st

from mmdet_omdet.models.caption_phrases import caption_phrases
from mmdet_omdet.models.task import Wording, chunked_tasks


@given(st.lists(st.text(max_size=3), min_size=1, max_size=60), st.integers(1, 20), st.randoms())
def test_chunks_hold_each_label_once_whatever_the_order(names, limit, random):
    tasks = chunked_tasks(0, Wording(names, names), limit)
    sizes = [len(task.phrases) for task in tasks]
    assert sorted(names[i] for task in tasks for i in task.label_ids) == sorted(set(names))
    assert len(tasks) == math.ceil(len(set(names)) / limit)
    assert max(sizes) <= min(limit, min(sizes) + 1)
    names = random.sample(names, len(names))
    shuffled = chunked_tasks(0, Wording(names, names), limit)
    assert [task.phrases for task in shuffled] == [task.phrases for task in tasks]


def test_a_caption_is_divided_at_links_determiners_and_punctuation():
    caption = 'A man in a red T-shirt, next to two 2.5 m poles and the dog.'
    assert caption_phrases(caption) == ['A man', 'a red T-shirt', 'two 2.5 m poles', 'the dog']
