from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdet_omdet.apis.picture_names import picture_names


@pytest.mark.parametrize(
    ('images', 'tags', 'expected'),
    [
        ('a.jpg a_2.jpg x/b.png a_blocks.jpg', [''], 'a a_2 b a_blocks'),
        ('a.jpg a_2.jpg x/a.jpg x/y/a.jpg', [''], 'a a_2 x__a x__y__a'),
        ('a.jpg a.png A.jpg x/a.jpg', [''], 'a.jpg a.png A.jpg~2 x__a'),
        ('a.jpg a_blocks.jpg b.jpg', ['', '_blocks'], 'a.jpg a_blocks.jpg b'),
        ('a.jpg a.jpg', [''], 'a a~2'),
    ],
)
def test_a_name_says_as_much_of_the_path_as_tells_images_apart(images, tags, expected):
    assert (
        picture_names([Path('photos', name) for name in images.split()], tags) == expected.split()
    )


PARTS = st.sampled_from(['a', 'A', 'a_blocks', 'a~2', 'a.jpg', 'a__a', 'é', 'e\u0301', '緑' * 83])


@given(st.lists(st.lists(PARTS, min_size=1, max_size=3), min_size=8, max_size=30))
def test_names_fit_a_file_system_and_never_clash(paths):
    names = picture_names([Path('/'.join(parts) + '.jpg') for parts in paths], ['', '_blocks'])
    files = [f'{name}{tag}.jpg' for name in names for tag in ('', '_blocks')]
    assert len({file.lower().replace('e\u0301', 'é') for file in files}) == 2 * len(paths)
    assert max(len(file.encode()) for file in files) <= 255
