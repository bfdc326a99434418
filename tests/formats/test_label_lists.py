import json

import pytest
from support.layouts import write_file

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.label_lists import read_labels, read_phrases


def test_a_list_as_people_save_it_gives_the_clean_names(tmp_path):
    file = write_file(tmp_path / 'labels.txt', '\ufeffcat \r\n\r\nSt.\xa0John,  red\r\n')
    assert read_labels(file) == ['cat', 'St. John, red']


def test_yaml_and_json_give_the_same_phrases(tmp_path):
    phrases = {'no': 'a stop sign', '1': 'the digit 🥇'}
    as_yaml = write_file(tmp_path / 'phrases.yaml', 'no: a stop  sign\n1: the digit 🥇\n')
    as_json = write_file(tmp_path / 'phrases.JSON', json.dumps(phrases))
    assert read_phrases(as_yaml) == read_phrases(as_json) == phrases


@pytest.mark.parametrize(('name', 'text'), [('a.yaml', 'cat:\n'), ('a.json', '{"cat": null}')])
def test_a_name_without_a_phrase_is_refused(tmp_path, name, text):
    with pytest.raises(UserError, match=name):
        read_phrases(write_file(tmp_path / name, text))
