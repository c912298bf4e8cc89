# MDNN on a folder of your own labelled scans. Copy this file, and list your classes.
# The network, data.cell_size and data.num_points are the paper's, or those of model.pretrained.
seed_everything: 0

model:
  class_path: pcdet3d.tasks.Segmentation
  init_args:
    pretrained: null # a checkpoint to fine-tune, with any classes
    class_balance: 0.5
    optimizer:
      class_path: torch.optim.Adam
      init_args: {lr: 0.005, fused: true}

data:
  class_path: pcdet3d.data.folder.LabelledScans
  init_args:
    root: data/scans
    label_field: label
    classes: # any ids; these are what a checkpoint of S3DIS or of the demo predicts
      0: ceiling
      1: floor
      2: wall
      3: beam
      4: column
      5: window
      6: door
      7: table
      8: chair
      9: sofa
      10: bookcase
      11: board
      12: clutter
    ignore_ids: [] # -1 is always ignored
    units: null # m, cm, mm, ft or in
    up: z
    val_rooms: null # a fifth of the scans; or patterns such as ["val/*", "lab_2"]
    batch_size: 4
    steps_per_epoch: 100

trainer:
  default_root_dir: runs/mdnn_folder
  max_epochs: 50
