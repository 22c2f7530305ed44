# MuJoCo's Hopper. It needs: pip install "gymnasium[mujoco]"
#   learn config/gym/Hopper.yaml --run-id hopper
env_settings:
  env_path: gym:Hopper-v4
  num_envs: 8
default_settings:
  trainer_type: ppo
  hyperparameters:
    batch_size: 128
    buffer_size: 2048
    learning_rate: 0.0004
    beta: 0.0
    epsilon_schedule: constant
    init_std: 2.5  # With less, it learns to stand still.
    num_epoch: 10
  network_settings:
    normalize: true
    hidden_units: 64
    activation: tanh
  reward_signals:
    extrinsic:
      gamma: 0.99
      strength: 0.02
  max_steps: 1000000
  time_horizon: 256
  summary_freq: 50000
