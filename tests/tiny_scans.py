"""Scans of a few hundred points, written as ScanNet is downloaded and as VoteNet prepares it."""

import json

import numpy as np
import plyfile

TABLE = (
    "id\traw_category\tcategory\tnyu40id\n1\twall\twall\t1\n2\tstool\tchair\t5\n3\tcouch\tsofa\t6\n"
)
# Centres and sizes after alignment, then the NYU40 id.
BOXES = np.array([[1, 1, 0.75, 1, 1, 1.5, 5], [-1, 0, 0.25, 1.5, 2, 0.5, 6]])


def aligned_points(seed=0):
    """100 points in each box, two of them its corners, and 100 on a wall."""
    unit = np.random.default_rng(seed).uniform(-0.5, 0.5, (3, 100, 3))
    unit[:, 0], unit[:, 1] = -0.5, 0.5
    boxes = np.vstack([BOXES[:, :6], [0, 2, 1, 4, 0, 2]])
    return (boxes[:, None, :3] + unit * boxes[:, None, 3:]).reshape(-1, 3)


def write_raw(root, name, seed=0):
    folder = root / "scans" / name
    folder.mkdir(parents=True)
    x, y, z = aligned_points(seed).T
    types = [(axis, "f4") for axis in "xyz"] + [(c, "u1") for c in ("red", "green", "blue")]
    vertices = np.rec.fromarrays([y, 3 - x, z, *[np.arange(300) // 2] * 3], dtype=types)
    mesh = plyfile.PlyData([plyfile.PlyElement.describe(vertices, "vertex")])
    mesh.write(folder / f"{name}_vh_clean_2.ply")
    (folder / f"{name}.txt").write_text("axisAlignment = 0 -1 0 3 1 0 0 0 0 0 1 0 0 0 0 1\na = b\n")
    segments = {"segIndices": (np.arange(300) // 50 * 7).tolist()}
    (folder / f"{name}_vh_clean_2.0.010000.segs.json").write_text(json.dumps(segments))
    # The stool is listed twice, and one couch has no vertex.
    objects = *[("stool", [0, 7])] * 2, ("couch", [14, 21]), ("wall", [28, 35]), ("couch", [])
    groups = [{"label": label, "segments": members} for label, members in objects]
    annotation = {"appId": "Aggregator.v2", "segGroups": groups}
    (folder / f"{name}.aggregation.json").write_text(json.dumps(annotation))
    (root / "scannetv2-labels.combined.tsv").write_text(TABLE)
    return folder


def write_votenet(root, name, seed=0, boxes=BOXES):
    folder = root / "scannet_train_detection_data"
    folder.mkdir(parents=True, exist_ok=True)
    table = np.column_stack([aligned_points(seed), *[np.arange(300) // 2] * 3])
    np.save(folder / f"{name}_vert.npy", table.astype(np.float32))
    np.save(folder / f"{name}_bbox.npy", boxes)
    return folder


def write_scannet(root):
    """Four scans to train on, one without boxes, and three held out by the split lists."""
    names = [f"scene000{room}_00" for room in range(7)]
    write_votenet(root, names[0], boxes=BOXES[:0])
    for seed, name in enumerate(names[1:]):
        write_raw(root, name, seed)
    (root / "scannetv2_train.txt").write_text("\n".join(names[:4]))
    (root / "scannetv2_val.txt").write_text("\n".join(names[4:]))
    return root
