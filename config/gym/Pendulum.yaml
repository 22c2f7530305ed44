# Gymnasium's Pendulum, with SAC. The best return is about -150.
#   learn config/gym/Pendulum.yaml --run-id pendulum
env_settings:
  env_path: gym:Pendulum-v1
default_settings:
  trainer_type: sac
  hyperparameters:
    batch_size: 128
    buffer_size: 50000
    buffer_init_steps: 500
    learning_rate: 0.001
    tau: 0.02
    steps_per_update: 2
    init_entcoef: 0.05
  network_settings:
    hidden_units: 64
    activation: relu
  reward_signals:
    extrinsic:
      gamma: 0.98
      strength: 0.2
  max_steps: 20000
  time_horizon: 20
  summary_freq: 2000
