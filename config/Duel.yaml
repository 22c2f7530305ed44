# A hunter and a runner, each with its own policy, take turns to learn against the other's snapshots.
#   learn config/Duel.yaml --env practice:Duel --run-id duel
default_settings:
  trainer_type: ppo
  hyperparameters:
    batch_size: 128
    buffer_size: 1024
    learning_rate: 0.001
    beta: 0.005
    learning_rate_schedule: constant
  network_settings:
    hidden_units: 64
    num_layers: 2
  reward_signals:
    extrinsic:
      gamma: 0.95
  max_steps: 30000
  time_horizon: 32
  summary_freq: 5000
  self_play:
    save_steps: 2000
    team_change: 5000
    swap_steps: 500
    window: 15
    play_against_latest_model_ratio: 0.2

behaviors:
  Hunter: {}
  Runner: {}
