# A small MDNN on generated rooms: no download, and a few minutes on two CPU cores.
seed_everything: 0

model:
  class_path: pcdet3d.tasks.Segmentation
  init_args:
    widths: [16, 32, 64, 128]
    dropout: 0.0
    class_balance: 0.5
    optimizer:
      class_path: torch.optim.Adam
      init_args: {lr: 0.01, fused: true}
    lr_scheduler: null

data:
  class_path: pcdet3d.data.segmentation.GeneratedRooms
  init_args:
    num_rooms: 100
    val_rooms: ["room_00?"]
    cell_size: 0.08
    num_points: 4096
    batch_size: 2
    steps_per_epoch: 600

trainer:
  default_root_dir: runs/mdnn_demo
  max_epochs: 3
