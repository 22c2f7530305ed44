# What `learn --auto` does, for any game. Add keys here, and they win over what is chosen.
default_settings:
  trainer_type: auto
