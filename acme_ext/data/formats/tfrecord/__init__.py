"""TFRecord, in the layouts of RLDS and RL Unplugged."""
