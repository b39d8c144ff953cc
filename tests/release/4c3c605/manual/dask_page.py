import dask.array as da
import numpy as np
import cinnlite as cl
import cinnlite.dask


@cl.jit
def roughness(image):
    centre = image[1:-1, 1:-1]
    laplacian = image[2:, 1:-1] + image[:-2, 1:-1] + image[1:-1, 2:] + image[1:-1, :-2] - 4 * centre
    return np.abs(laplacian).mean(axis=0)


image = da.random.default_rng(0).random((3000, 2000), "float32", chunks=(1000, 700))
lazy = cinnlite.dask.apply(roughness, image)
assert np.allclose(lazy.compute(), roughness(image.compute()))
