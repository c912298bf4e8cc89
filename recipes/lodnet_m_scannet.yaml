# LOD-Net with the masked encoder (3DETR-m + MSA) on ScanNet v2, with the published schedule.
seed_everything: 0

model:
  class_path: pcdet3d.tasks.Detection
  init_args:
    encoder: masked
    dense_memory: coordinates # none gives plain 3DETR-m; features is the adaptation
    dense_attention: split
    optimizer:
      class_path: torch.optim.AdamW
      init_args: {lr: 0.0005, weight_decay: 0.1}
    warmup: 0.008333 # 9 of the 1080 epochs

data:
  class_path: pcdet3d.data.detection.ScanNet
  init_args:
    root: data/scannet
    val_rooms: null # the official split
    num_points: 40000
    batch_size: 8

trainer:
  default_root_dir: runs/lodnet_m_scannet
  max_epochs: 1080
  check_val_every_n_epoch: 10
  gradient_clip_val: 0.1
