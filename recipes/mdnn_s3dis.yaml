# MDNN on S3DIS with the paper's settings, holding out Area 5. `crossval` runs all six folds.
seed_everything: 0

model:
  class_path: pcdet3d.tasks.Segmentation
  init_args:
    widths: [16, 32, 64, 128, 256, 512]
    neighbors: 16
    # The ablations of the paper's Table 3: false, randla, false.
    nested: true
    block: lfau
    multi_loss: true
    auxiliary_weight: 0.2
    optimizer:
      class_path: torch.optim.Adam
      init_args: {lr: 0.01, betas: [0.95, 0.999], fused: true}
    lr_scheduler:
      class_path: torch.optim.lr_scheduler.StepLR
      init_args: {step_size: 10, gamma: 0.7}

data:
  class_path: pcdet3d.data.segmentation.S3DIS
  init_args:
    root: data/s3dis
    val_rooms: ["Area_5/*"]
    cell_size: 0.04
    num_points: 40960
    batch_size: 6
    steps_per_epoch: 500

trainer:
  default_root_dir: runs/mdnn_s3dis
  max_epochs: 200
