import numpy as np
from nuclear_phantoms import DAB, EOSIN, HEMATOXYLIN, stain_tissue

from napari_basins.core.filters.stains import extract_nuclear_stain, fit_stain_vectors
from napari_basins.core.image.multichannel import MultichannelImage


def test_vectors_are_estimated_and_eosin_is_suppressed():
    zones = np.indices((60, 120))[1] // 20  # hematoxylin, eosin, then unstained
    rgb = stain_tissue((0.6 * (zones == 0), HEMATOXYLIN), (0.6 * np.isin(zones, [1, 2]), EOSIN))
    image = MultichannelImage.from_array(rgb, -1, rgb=True).to_float()
    (stains,) = fit_stain_vectors(image)
    assert np.dot(stains.nuclear, HEMATOXYLIN) > 0.98
    assert np.dot(stains.counterstain, EOSIN) > 0.98

    nuclear = extract_nuclear_stain(image.values, stains)[0]
    assert nuclear[zones == 2].mean() < 0.6 * nuclear[zones == 0].mean()


def test_a_single_stain_is_nuclear_even_if_the_tissue_is_bluer():
    is_nuclear = np.indices((60, 120))[1] < 20
    rgb = stain_tissue((is_nuclear, EOSIN), (0.1 * (np.indices((60, 120))[0] < 40), HEMATOXYLIN))
    (stains,) = fit_stain_vectors(MultichannelImage.from_array(rgb, -1, rgb=True).to_float())
    assert np.dot(stains.nuclear, EOSIN) > 0.97


def test_a_chromogen_is_kept_in_one_alternative_and_removed_in_the_other():
    zones = np.indices((60, 120))[1] // 30
    rgb = stain_tissue((0.6 * (zones == 0), HEMATOXYLIN), (0.6 * (zones == 1), DAB))
    image = MultichannelImage.from_array(rgb, -1, rgb=True).to_float()
    kept, removed = (extract_nuclear_stain(image.values, s)[0] for s in fit_stain_vectors(image))
    assert kept[zones == 1].mean() > 0.7 * kept[zones == 0].mean()
    assert removed[zones == 1].mean() < 0.3 * removed[zones == 0].mean()
