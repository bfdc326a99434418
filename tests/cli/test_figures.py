from mmdet_omdet.cli.figures import print_figures


def test_images_that_were_trained_on_get_a_column_only_where_there_are_any(capsys):
    new = dict(split='val', images=63, AP=0.25)
    print_figures({'new': new})
    assert 'trained on' not in capsys.readouterr().out
    print_figures({'new': new, 'seen': dict(split='train', images=448, trained_on=360, AP=0.5)})
    assert capsys.readouterr().out.splitlines() == [
        'data set  split  images  trained on     AP',
        'new       val        63              0.250',
        'seen      train     448         360  0.500',
    ]
