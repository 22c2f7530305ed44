# Gymnasium's CartPole. The best return is 500.
#   learn config/gym/CartPole.yaml --run-id cartpole
env_settings:
  env_path: gym:CartPole-v1
  num_envs: 8
default_settings:
  trainer_type: ppo
  hyperparameters:
    batch_size: 256
    buffer_size: 1024
    learning_rate: 0.001
    beta: 0.001
    num_epoch: 10
  network_settings:
    normalize: true
    hidden_units: 64
  reward_signals:
    extrinsic:
      gamma: 0.98
      strength: 0.1
  max_steps: 100000
  summary_freq: 10000
