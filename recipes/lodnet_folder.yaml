# LOD-Net on a folder of your own scans, each with a <stem>.json of boxes. Copy this file, and list
# your classes. The network and its inputs are the paper's, or those of model.pretrained.
seed_everything: 0

model:
  class_path: pcdet3d.tasks.Detection
  init_args:
    pretrained: null # a checkpoint to fine-tune, with any classes; it may be one of 3DETR
    optimizer:
      class_path: torch.optim.AdamW
      init_args: {lr: 0.0005, weight_decay: 0.1}
    warmup: 0.05

data:
  class_path: pcdet3d.data.folder.BoxedScans
  init_args:
    root: data/scans
    classes: [table, chair, sofa, bookcase, door] # as named in the box files
    ignore_classes: []
    units: null # m, cm, mm, ft or in
    up: z
    val_rooms: null # a fifth of the scans; or patterns such as ["val/*", "lab_2"]
    batch_size: 4

trainer:
  default_root_dir: runs/lodnet_folder
  max_epochs: 300
  check_val_every_n_epoch: 10
  gradient_clip_val: 0.1
