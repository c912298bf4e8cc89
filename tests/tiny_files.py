"""Writing points in each format, with that format's own library and none of the package's code."""

import laspy
import numpy as np
import plyfile
import pye57
import pypcd4

SUFFIXES = (".ply", ".pcd", ".las", ".laz", ".e57", ".npy", ".xyz", ".pts", ".txt", ".csv")
OFFSET = np.array([500_000.0, 4_500_000.0, 100.0])


def tiny_cloud(size=300, seed=0):
    """Georeferenced points to the millimetre, and colours."""
    rng = np.random.default_rng(seed)
    points = (OFFSET + rng.uniform(0, 3, (size, 3))).round(3)
    return points, rng.integers(0, 256, (size, 3), dtype=np.uint8)


def write_file(path, points, colors=None, **fields):
    columns = dict(zip("xyz", points.T, strict=True))
    if colors is not None:
        columns |= dict(zip(("red", "green", "blue"), colors.T, strict=True))
    columns |= fields
    records = np.rec.fromarrays(list(columns.values()), names=list(columns))
    table = np.column_stack(list(columns.values()))
    path.parent.mkdir(parents=True, exist_ok=True)
    match path.suffix:
        case ".ply":
            plyfile.PlyData([plyfile.PlyElement.describe(records, "vertex")]).write(path)
        case ".pcd":
            if colors is not None:
                channels = [columns.pop(name) for name in ("red", "green", "blue")]
                columns["rgb"] = pypcd4.PointCloud.encode_rgb(channels)
            types = [values.dtype for values in columns.values()]
            pypcd4.PointCloud.from_points(list(columns.values()), list(columns), types).save(path)
        case ".las" | ".laz":
            las_of(points, colors, **fields).write(path)
        case ".e57":
            names = [f"cartesian{a}" for a in "XYZ"] + ["colorRed", "colorGreen", "colorBlue"]
            local = [*(points - points[0]).T, *(() if colors is None else colors.T)]
            with pye57.E57(str(path), "w") as file:
                file.write_scan_raw(dict(zip(names, local, strict=False)), translation=points[0])
        case ".npy":
            np.save(path, records if fields else table)
        case ".csv":
            np.savetxt(path, table, "%.12g", ",", header=",".join(columns), comments="")
        case ".pts":
            table = np.insert(table, 3, -7, axis=1)
            np.savetxt(path, table, "%.12g", header=str(len(table)), comments="")
        case ".txt":
            np.savetxt(path, table, "%.12g", header=" ".join(columns), comments="//")
        case ".xyz":
            np.savetxt(path, table, "%.12g")
    return path


def las_of(points, colors=None, **fields):
    header = laspy.LasHeader(point_format=7, version="1.4")
    header.scales, header.offsets = [0.001] * 3, points[0].round()
    header.add_extra_dims([laspy.ExtraBytesParams(name, v.dtype) for name, v in fields.items()])
    las = laspy.LasData(header)
    las.x, las.y, las.z = points.T
    if colors is not None:
        las.red, las.green, las.blue = colors.T.astype(np.uint16) * 257
    for name, values in fields.items():
        las[name] = values
    return las
