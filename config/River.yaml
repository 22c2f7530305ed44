# Fetch a coin across a river. One model learns to wade or to take the bridge, as its dial says.
#   learn config/River.yaml --env practice:River --run-id river
behaviors:
  River:
    trainer_type: auto
    max_steps: 120000
    rewards:
      water: {dial: [0, 8]}
