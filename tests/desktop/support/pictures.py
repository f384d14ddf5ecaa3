import numpy as np

from tests.desktop.support.client import packed


def text(width=640, height=360, scrolled=0):
    """Sparse marks in a few colours, with no two rows alike."""
    chance = np.random.default_rng(1)
    inks = np.array([0x101010] * 13 + [0xFFFFFF, 0x40C040, 0xE08020], np.uint32)
    return chance.choice(inks, (height + 200, width))[scrolled : scrolled + height]


def photograph(moment=0, width=640, height=360):
    y, x = np.mgrid[:height, :width]
    waves = [np.sin(x / size + moment / 3) * np.cos(y / size - moment / 5) for size in (23, 31, 41)]
    return packed(np.stack(waves, axis=-1) * 110 + 128)
