"""Images so long and narrow that resizing would leave them a few pixels wide."""

MAX_ASPECT_RATIO = 100
TOO_NARROW = 'Images too narrow to be resized, left out until they are cut into pieces'


def is_sliver(width: int, height: int) -> bool:
    return max(width, height) > MAX_ASPECT_RATIO * min(width, height)
