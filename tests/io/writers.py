"""Writes a small scan in every form that users bring, without using the code under test.

Arrays are (X, Y, Z) and affines map an index to RAS millimetres.
"""

import gzip
import itertools
import zlib

import nibabel as nib
import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from scipy.spatial.transform import Rotation
from skimage.measure import find_contours, marching_cubes

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
AXIS_ORDERS = [
    np.column_stack([axes, signs])
    for axes in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


def phantom(shape=(23, 19, 14)):
    """A CT of a body in air, and the mask of an off-centre, L-shaped bright object in it."""
    x, y, z = np.meshgrid(*(np.linspace(0, 1, size) for size in shape), indexing="ij")
    bar = (x > 0.55) & (x < 0.8) & (y > 0.25) & (y < 0.4) & (z > 0.15) & (z < 0.5)
    foot = (x > 0.7) & (x < 0.8) & (y > 0.25) & (y < 0.65) & (z > 0.15) & (z < 0.3)
    tissue = np.where(np.hypot(x - 0.5, y - 0.5) < 0.45, 40, -1000)
    hu = np.where(bar | foot, 400, tissue) + np.random.default_rng(0).integers(-15, 16, shape)
    return hu.astype(np.int16), (bar | foot).astype(np.uint8)


def make_affine(spacing=(0.703125, 0.8, 1.5), *, degrees=(0, 0, 0), tilt=0.0, origin=(31.0, -47.5, 112.25)):
    """Axial as a scanner stores it, then rotated. ``tilt`` leans the slices but not the table, as a gantry does."""
    axes = np.diag([-1.0, -1.0, 1.0])
    axes[:, 1] = Rotation.from_euler("x", tilt, degrees=True).apply(axes[:, 1])
    return nib.affines.from_matvec(
        Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() @ axes * spacing, origin
    )


def reoriented(array, affine, order):
    """The same volume in the world, stored in one of ``AXIS_ORDERS``."""
    return nib.orientations.apply_orientation(array, order), affine @ nib.orientations.inv_ornt_aff(order, array.shape)


def world_points(mask, affine):
    return nib.affines.apply_affine(affine, np.argwhere(mask))


def assert_same_place(mask, affine, expected_mask, expected_affine, *, within_mm=1e-3):
    found, expected = world_points(mask, affine), world_points(expected_mask, expected_affine)
    assert len(found) == len(expected) > 0
    assert np.linalg.norm(found[:, None] - expected, axis=2).min(axis=0).max() < within_mm


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def write_nifti(path, array, affine, *, order=None, qform=None, sform=True, units="mm", stored_as=None, kind=None):
    if order is not None:
        array, affine = reoriented(array, affine, order)
    image = (kind or nib.Nifti1Image)(array, None, dtype=stored_as or array.dtype)
    image.header.set_qform(affine if qform is None else qform, code=int(qform is not None))
    image.header.set_sform(affine, code=int(sform))
    image.header.set_xyzt_units(units)
    content = image.to_bytes()
    return _write(path, gzip.compress(content, 1) if path.name.lower().endswith(".gz") else content)


def _vector(values):
    return "(" + ",".join(repr(float(value)) for value in values) + ")"


def write_nrrd(path, array, affine, *, space="left-posterior-superior", layers=False, lines=(), encoding="gzip"):
    """With ``layers``, the array is (layer, X, Y, Z)."""
    matrix = LPS @ affine if space == "left-posterior-superior" else affine
    kind = {"float32": "float", "float64": "double"}.get(array.dtype.name, array.dtype.name)
    header = [
        *("NRRD0004", f"type: {kind}", f"dimension: {array.ndim}", f"space: {space}"),
        "sizes: " + " ".join(map(str, array.shape)),
        "space directions: " + " ".join(["none"] * layers + [_vector(axis) for axis in matrix[:3, :3].T]),
        "kinds: " + "list " * layers + "domain domain domain",
        *("endian: little", f"encoding: {encoding}", f"space origin: {_vector(matrix[:3, 3])}", *lines),
    ]
    data = array.tobytes(order="F")
    return _write(path, "\n".join(header).encode() + b"\n\n" + (gzip.compress(data) if encoding == "gzip" else data))


def write_slicer_segmentation(path, array, affine, segments):
    """``segments`` lists (name, layer, value)."""
    lines = [
        f"Segment{index}_{key}:={value}"
        for index, segment in enumerate(segments)
        for key, value in zip(("Name", "Layer", "LabelValue"), segment, strict=True)
    ]
    return write_nrrd(path, array, affine, layers=array.ndim == 4, lines=lines)


def write_metaimage(path, array, affine, *, compressed=False, lines=()):
    """A ``.mhd`` gets a ``.raw`` beside it."""
    matrix = LPS @ affine
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    kind = {"uint8": "UCHAR", "int16": "SHORT", "uint16": "USHORT", "int32": "INT", "float32": "FLOAT"}
    data = zlib.compress(array.tobytes(order="F")) if compressed else array.tobytes(order="F")
    raw = _write(path.with_suffix(".raw"), data) if path.suffix.lower() == ".mhd" else None
    header = [
        *("ObjectType = Image", "NDims = 3", "BinaryData = True", f"CompressedData = {compressed}"),
        *([f"CompressedDataSize = {len(data)}"] if compressed else []),
        "TransformMatrix = " + " ".join(map(str, (matrix[:3, :3] / spacing).T.ravel())),
        "Offset = " + " ".join(map(str, matrix[:3, 3])),
        "ElementSpacing = " + " ".join(map(str, spacing)),
        "DimSize = " + " ".join(map(str, array.shape)),
        *lines,
        f"ElementType = MET_{kind[array.dtype.name]}",
        f"ElementDataFile = {raw.name if raw else 'LOCAL'}",
    ]
    return _write(path, "\n".join(header).encode() + b"\n" + (b"" if raw else data))


def write_file(path, array, affine):
    """In the format that the extension names."""
    writers = {".nrrd": write_nrrd, ".mha": write_metaimage, ".mhd": write_metaimage}
    return writers.get(path.suffix.lower(), write_nifti)(path, array, affine)


def _dataset(**values):
    dataset = Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def _decimals(values):
    return [f"{value:.10g}" for value in np.round(values, 8)]


def _series(path, sop_class, shape):
    """Each path is a patient of its own, unless the tags say otherwise."""
    study = uid.generate_uid(entropy_srcs=[str(path)])
    return {
        **{"SOPClassUID": sop_class, "Modality": "CT", "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"]},
        **{"PatientName": "Secret^Name", "PatientID": f"SECRET{study[-8:]}", "SeriesDescription": "Secret text"},
        **{"StudyInstanceUID": study, "SeriesInstanceUID": uid.generate_uid(), "SeriesNumber": 2},
        **{"FrameOfReferenceUID": uid.generate_uid(), "Columns": shape[0], "Rows": shape[1]},
        **{"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2", "PixelRepresentation": 1},
        **{"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15},
    }


def _slices(array, affine, places, rescales):
    """Each slice's attributes, by the functional group that holds them in an enhanced file, and its bytes."""
    matrix = LPS @ affine
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    for index in range(array.shape[2]):
        slope, intercept = rescales[index] if rescales else (1, -1024)
        position = matrix @ (0, 0, index if places is None else places[index], 1)
        groups = {
            "PlanePositionSequence": {"ImagePositionPatient": _decimals(position[:3])},
            "PlaneOrientationSequence": {
                "ImageOrientationPatient": _decimals((matrix[:3, :3] / spacing).T[:2].ravel())
            },
            "PixelMeasuresSequence": {
                "PixelSpacing": _decimals(spacing[1::-1]),
                "SliceThickness": _decimals(spacing)[2],
            },
            "PixelValueTransformationSequence": {"RescaleSlope": slope, "RescaleIntercept": intercept},
        }
        yield groups, np.rint((array[:, :, index].T.astype(float) - intercept) / slope).astype("<i2").tobytes()


def _save(path, values, *, compressed):
    dataset = _dataset(**{key: value for key, value in values.items() if value is not None})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.preamble = bytes(128)
    if pydicom.__version__.startswith("2."):
        dataset.is_little_endian, dataset.is_implicit_VR = True, False
    if compressed:
        dataset.compress(uid.RLELossless)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path)
    return path


def write_dicom_series(folder, array, affine, *, names=None, places=None, rescales=None, compressed=False, **tags):
    """One file a slice; returns the files in slice order.

    ``places`` are the slices' indices along the affine's third axis, ``rescales`` their (slope, intercept), and
    ``tags`` override DICOM attributes: None removes one, and a function is called with the slice's index.
    """
    series = _series(folder, uid.CTImageStorage, array.shape)
    files = []
    for index, (groups, pixels) in enumerate(_slices(array, affine, places, rescales)):
        values = {**series, "SOPInstanceUID": uid.generate_uid(), "InstanceNumber": index + 1, "PixelData": pixels}
        values |= {keyword: value for group in groups.values() for keyword, value in group.items()}
        values |= {keyword: value(index) if callable(value) else value for keyword, value in tags.items()}
        files.append(_save(folder / (names[index] if names else f"{index:03}.dcm"), values, compressed=compressed))
    return files


def write_rtstruct(path, regions, affine, series):
    """``regions`` maps names to boolean arrays. ``series`` are the files that it refers to."""
    first = pydicom.dcmread(series[0])

    def contours(mask):
        for index in range(mask.shape[2]):
            for outline in find_contours(np.pad(mask[..., index], 1), 0.5):
                points = nib.affines.apply_affine(LPS @ affine, np.c_[outline[:-1] - 1, [index] * (len(outline) - 1)])
                yield _dataset(ContourGeometricType="CLOSED_PLANAR", ContourData=_decimals(points.ravel()))

    slices = [_dataset(ReferencedSOPInstanceUID=pydicom.dcmread(file).SOPInstanceUID) for file in series]
    referred = _dataset(SeriesInstanceUID=first.SeriesInstanceUID, ContourImageSequence=slices)
    frame = _dataset(
        FrameOfReferenceUID=first.FrameOfReferenceUID,
        RTReferencedStudySequence=[_dataset(RTReferencedSeriesSequence=[referred])],
    )
    values = {
        **{"SOPClassUID": uid.RTStructureSetStorage, "SOPInstanceUID": uid.generate_uid(), "Modality": "RTSTRUCT"},
        "ReferencedFrameOfReferenceSequence": [frame],
        "StructureSetROISequence": [_dataset(ROINumber=n, ROIName=name) for n, name in enumerate(regions, 1)],
        "ROIContourSequence": [
            _dataset(ReferencedROINumber=n, ContourSequence=list(contours(mask)))
            for n, mask in enumerate(regions.values(), 1)
        ],
    }
    return _save(path, values, compressed=False)


def write_stl(path, mask, affine, space=None):
    vertices, faces, *_ = marching_cubes(np.pad(mask, 1), 0.5)
    triangles = nib.affines.apply_affine(affine if space == "RAS" else LPS @ affine, vertices - 1)[faces]
    records = np.zeros(len(faces), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    records["corners"] = triangles
    header = (f"3D Slicer output. SPACE={space}" if space else "").encode().ljust(80)
    return _write(path, header + np.uint32(len(faces)).tobytes() + records.tobytes())


def write_enhanced_dicom(path, array, affine, *, places=None, rescales=None, compressed=False, per_frame=None, **tags):
    """One multi-frame file whose frames are stored last slice first.

    ``per_frame`` gives further functional groups from a slice's index.
    """
    slices = list(_slices(array, affine, places, rescales))
    for index, (groups, _) in enumerate(slices):
        groups |= per_frame(index) if per_frame else {}
    slices.reverse()

    def functional_groups(groups, names):
        return _dataset(**{name: [_dataset(**groups[name])] for name in names})

    shared = ("PlaneOrientationSequence", "PixelMeasuresSequence")
    own = slices[0][0].keys() - shared
    values = _series(path, uid.EnhancedCTImageStorage, array.shape) | {
        "SOPInstanceUID": uid.generate_uid(),
        "NumberOfFrames": len(slices),
        "SharedFunctionalGroupsSequence": [functional_groups(slices[0][0], shared)],
        "PerFrameFunctionalGroupsSequence": [functional_groups(groups, own) for groups, _ in slices],
        "PixelData": b"".join(pixels for _, pixels in slices),
    }
    return _save(path, values | tags, compressed=compressed)
