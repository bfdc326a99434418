from mmdet_omdet.ranking.features.estimate import Estimate


def test_the_time_is_told_early_and_again_only_if_it_was_far_off(capsys):
    missing = {'a': 6002, 'b': 6002, 'later': 6000, 'broken': 6000}
    estimate = Estimate(missing, dict.fromkeys(missing, 1), images=6000)
    estimate.drop('broken')
    estimate.loaded('a', gflops=100, seconds=9)
    estimate.loaded('b', gflops=300, seconds=0)
    estimate.ran(['a', 'b'], 1, seconds=30)  # Warming up must not count.
    assert not capsys.readouterr().err
    estimate.ran(['a', 'b'], 1, seconds=4)
    estimate.ran(['a', 'b'], 1, seconds=4)
    (message,) = capsys.readouterr().err.splitlines()
    assert 'about 10.0 h more' in message
    assert '--max-images 500` instead of 6,000: about 50 min' in message

    estimate.loaded('later', gflops=800, seconds=0)
    estimate.ran(['a', 'b'], 1, seconds=4)
    assert 'about 20.0 h more' in capsys.readouterr().err


def test_later_models_count_by_their_files_and_images_by_their_area(capsys):
    estimate = Estimate({'small': 602, 'large': 600}, {'small': 10, 'large': 90}, images=600)
    estimate.loaded('small', gflops=5, seconds=0)
    for _ in range(2):
        estimate.ran(['small'], 1, seconds=2, area=0.5)
    assert f'about {600 * 4 * (1 + 9) / 3600:.1f} h more' in capsys.readouterr().err


def test_a_short_run_is_not_announced(capsys):
    estimate = Estimate({'a': 4}, {'a': 1}, images=4)
    estimate.loaded('a', gflops=1, seconds=1)
    for _ in range(4):
        estimate.ran(['a'], 1, seconds=3)
    assert not capsys.readouterr().err
