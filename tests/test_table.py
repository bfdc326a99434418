from mmdet_omdet.table import aligned


def test_columns_line_up_by_the_width_on_the_screen_and_cells_stay_as_written():
    rows = [['name', 'AP'], ['猫犬猫', '0.50'], ['e\u0301', '1e3'], ['a\nb', '007']]
    assert aligned(rows) == ['name      AP', '猫犬猫  0.50', 'e\u0301        1e3', 'a\\nb     007']
