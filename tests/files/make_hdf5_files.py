"""Writes the HDF5 and MAT 7.3 files that tests/suite/io/hdf5.rs reads. Needs h5py and hdf5storage."""

from pathlib import Path

import h5py
import hdf5storage
import numpy as np

DIRECTORY = Path(__file__).parent
RAMP = np.arange(24).reshape(2, 3, 4)


def write_hdf5(name, **options):
    with h5py.File(DIRECTORY / name, "w", **options) as file:
        file["big_endian"] = RAMP.astype(">f8")
        file["big_endian"].attrs["sample_rate"] = 250
        file["complex"] = (RAMP * (1 - 2j)).astype(">c8")
        file["mask"] = RAMP % 3 == 0
        file["text"] = "notes"
        file["packed"] = np.array([2, -999, 4], "i2")
        file["packed"].attrs.update(scale_factor=0.5, add_offset=10.0, _FillValue=np.int16(-999))
        group = file.create_group("run/1")
        group.attrs["fs"] = 0.5
        group["cycle"] = file["run"]
        group.create_dataset("gzip", data=RAMP.astype("i2"), chunks=(1, 2, 3), compression="gzip", shuffle=True)
        group.create_dataset("lzf", data=np.tile(RAMP, 20).astype("u4"), compression="lzf")
        file.create_dataset("growable", data=RAMP, chunks=(1, 2, 2), maxshape=(2, 6, 4))
        shifted = h5py.h5t.STD_I16LE.copy()
        shifted.set_precision(12)
        h5py.h5d.create(file.id, b"twelve_bits", shifted, h5py.h5s.create_simple((2,)))


def write_mat(name):
    cells = np.empty((2, 2), object)
    cells[:] = [[1.0, "text"], [RAMP.astype("u1"), 4.0]]
    runs = np.array([[(1.0,), (RAMP.astype("f4"),)]], [("x", object)])
    variables = {
        "EEG": {"data": RAMP.astype("f8"), "srate": 128.0},
        "complex": RAMP * (1 - 2j),
        "mask": RAMP % 3 == 0,
        "empty": np.zeros((0, 3)),
        "trials": cells,
        "runs": runs,
    }
    path = DIRECTORY / name
    hdf5storage.savemat(path, variables, store_python_metadata=False, truncate_existing=True)
    with h5py.File(path, "a") as file:
        sparse = file.create_group("sparse")
        sparse.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(3))
        sparse.update(data=[5.0, 7.0], ir=np.uint64([2, 0]), jc=np.uint64([0, 1, 2]))


write_hdf5("earliest.h5", libver="earliest")
write_hdf5("latest.h5", libver="latest", userblock_size=512)
write_mat("version-7.3.mat")
