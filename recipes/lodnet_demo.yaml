# A small LOD-Net on generated rooms: no download, and a few minutes on two CPU cores.
seed_everything: 0

model:
  class_path: pcdet3d.tasks.Detection
  init_args:
    encoder: masked
    dense_memory: features
    width: 64
    heads: 2
    num_tokens: 256
    num_queries: 64
    radius: 0.5
    neighbors: 32
    encoder_layers: 2
    decoder_layers: 2
    mask_radii: [1.0, 1.5]
    max_offset: 1.0
    query_features: true
    encoder_dropout: 0.0
    decoder_dropout: 0.0
    head_dropout: 0.0
    optimizer:
      class_path: torch.optim.AdamW
      init_args: {lr: 0.002, weight_decay: 0.01, foreach: true}
    warmup: 0.05

data:
  class_path: pcdet3d.data.detection.GeneratedScenes
  init_args:
    num_rooms: 600
    val_rooms: ["room_0[0-4]?"]
    num_points: 4096
    batch_size: 4
    use_height: true
    augmentation: {crop: 0.0, rotation: 0.0}

trainer:
  default_root_dir: runs/lodnet_demo
  max_epochs: 30
  check_val_every_n_epoch: 5
  gradient_clip_val: 0.1
